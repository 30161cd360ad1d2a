package proxy

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"runtime"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// pod is the proxy's presence in one network namespace.
type pod struct {
	netns int
	log   *slog.Logger
	stop  context.CancelFunc
	work  sync.WaitGroup
}

// listenIn takes a copy of the descriptor.
func listenIn(netns int, log *slog.Logger) (*pod, error) {
	own, err := unix.FcntlInt(uintptr(netns), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	p := &pod{netns: own, log: log, stop: stop}
	var listener *net.TCPListener
	err = p.inside(func() (err error) {
		listener, err = net.ListenTCP("tcp4", &net.TCPAddr{Port: Port})
		return err
	})
	if err != nil {
		p.close()
		return nil, err
	}
	p.start(func() { p.accept(ctx, listener) })
	p.start(func() {
		<-ctx.Done()
		_ = listener.Close()
	})
	return p, nil
}

func (p *pod) close() {
	p.stop()
	p.work.Wait()
	_ = unix.Close(p.netns)
}

func (p *pod) start(fn func()) {
	p.work.Add(1)
	go func() {
		defer p.work.Done()
		fn()
	}()
}

// inside calls fn on a thread in the pod. A thread that cannot come back ends.
func (p *pod) inside(fn func() error) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		home, err := unix.Open("/proc/thread-self/ns/net", unix.O_RDONLY|unix.O_CLOEXEC, 0)
		if err != nil {
			result <- err
			return
		}
		if err = unix.Setns(p.netns, unix.CLONE_NEWNET); err == nil {
			err = fn()
		}
		if unix.Setns(home, unix.CLONE_NEWNET) == nil {
			runtime.UnlockOSThread()
		}
		result <- errors.Join(err, unix.Close(home))
	}()
	return <-result
}

func (p *pod) accept(ctx context.Context, listener *net.TCPListener) {
	for ctx.Err() == nil {
		client, err := listener.AcceptTCP()
		if err != nil {
			select { // descriptors may have run out
			case <-ctx.Done():
			case <-time.After(100 * time.Millisecond):
			}
			continue
		}
		p.start(func() {
			if err := p.carry(ctx, client); err != nil {
				p.log.Warn("connection failed", "from", client.RemoteAddr(), "err", err)
			}
		})
	}
}

// carry joins a client to where it was going before the redirection.
func (p *pod) carry(ctx context.Context, client *net.TCPConn) error {
	defer client.Close()
	defer closeWith(ctx, client)()
	target, err := originalDestination(client)
	if err != nil {
		return err
	}
	if target.Port() == Port {
		return errors.New("it is for the proxy's own port")
	}
	var server net.Conn
	err = p.inside(func() (err error) {
		server, err = new(net.Dialer).DialContext(ctx, "tcp4", target.String())
		return err
	})
	if err != nil {
		return err
	}
	defer server.Close()
	defer closeWith(ctx, server)()
	p.log.Info("connection", "from", client.RemoteAddr(), "to", target)
	sent := make(chan error)
	go func() { sent <- pipe(server.(*net.TCPConn), client) }()
	return errors.Join(pipe(client, server), <-sent)
}

func pipe(to *net.TCPConn, from net.Conn) error {
	_, err := io.Copy(to, from)
	_ = to.CloseWrite() // the peer may have gone first
	return err
}

func originalDestination(conn *net.TCPConn) (netip.AddrPort, error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return netip.AddrPort{}, err
	}
	var option *unix.IPv6Mreq // has room for a sockaddr_in, for which package unix has no call
	var optionErr error
	err = raw.Control(func(fd uintptr) {
		option, optionErr = unix.GetsockoptIPv6Mreq(int(fd), unix.SOL_IP, unix.SO_ORIGINAL_DST)
	})
	if err := errors.Join(err, optionErr); err != nil {
		return netip.AddrPort{}, err
	}
	sockaddr := option.Multiaddr
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte(sockaddr[4:8])), binary.BigEndian.Uint16(sockaddr[2:4])), nil
}
