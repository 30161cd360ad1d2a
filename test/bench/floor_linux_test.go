package bench

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"sync"
	"syscall"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// floor is the least that makes the same attachments as podenroll: one scan, and
// on each core a bare loop of a map entry and two pinned links. It checks no
// address, leaves no marker, believes its pins and verifies nothing.
func floor(b *testing.B, n *node) (stop func()) {
	paths, err := scanOnce()
	check(b, err)
	check(b, os.MkdirAll(n.pinPath(), 0o700))
	var loops sync.WaitGroup
	errs := make([]error, runtime.GOMAXPROCS(0))
	for core := range errs {
		loops.Add(1)
		go func() {
			defer loops.Done()
			for i := core; i < len(n.pods); i += len(errs) {
				errs[core] = errors.Join(errs[core], n.attachBare(n.pods[i].UID, paths[n.pods[i].UID]))
			}
		}()
	}
	loops.Wait()
	check(b, errors.Join(errs...))
	return func() {}
}

func (n *node) attachBare(uid, path string) error {
	pin := func(kind string, index int) string { return fmt.Sprintf("%s/%s-%s-%d", n.pinPath(), uid, kind, index) }
	var peers []int
	err := inNamespace(path, func() error {
		cookie, veths, err := listVeths()
		if err != nil {
			return err
		}
		err = n.control.Put(&cookie, make([]byte, n.control.ValueSize()))
		for index, peer := range veths {
			peers = append(peers, peer)
			err = errors.Join(err, ensureLink(pin("xdp", index), n.programs.XDP, n.programs.XDPID, func() (link.Link, error) {
				return link.AttachXDP(link.XDPOptions{Program: n.programs.XDP, Interface: index})
			}))
		}
		return err
	})
	for _, peer := range peers {
		err = errors.Join(err, ensureLink(pin("tc", peer), n.programs.TC, n.programs.TCID, func() (link.Link, error) {
			return link.AttachTCX(link.TCXOptions{Program: n.programs.TC, Interface: peer, Attach: ebpf.AttachTCXIngress, Anchor: link.Head()})
		}))
	}
	return err
}

func ensureLink(pin string, program *ebpf.Program, id ebpf.ProgramID, attach func() (link.Link, error)) error {
	l, err := link.LoadPinnedLink(pin, nil)
	if errors.Is(err, fs.ErrNotExist) {
		if l, err = attach(); err != nil {
			return err
		}
		return errors.Join(l.Pin(pin), l.Close())
	} else if err != nil {
		return err
	}
	info, err := l.Info()
	if err == nil && info.Program != id {
		err = l.Update(program)
	}
	return errors.Join(err, l.Close())
}

// scanOnce returns the namespace of each pod, by UID.
func scanOnce() (map[string]string, error) {
	proc, err := os.Open("/proc")
	if err != nil {
		return nil, err
	}
	defer proc.Close()
	names, err := proc.Readdirnames(0)
	paths, buf := map[string]string{}, make([]byte, 4096)
	for _, name := range names {
		fd, err := unix.Open("/proc/"+name+"/cgroup", unix.O_RDONLY|unix.O_CLOEXEC, 0)
		if err != nil {
			continue // no process, or one that has ended
		}
		n, _ := unix.Read(fd, buf)
		_ = unix.Close(fd)
		if _, rest, ok := bytes.Cut(buf[:max(n, 0)], []byte("/burstable/pod")); ok {
			uid, _, _ := bytes.Cut(rest, []byte("/"))
			paths[string(uid)] = "/proc/" + name + "/ns/net"
		}
	}
	return paths, err
}

// listVeths returns the cookie of the thread's namespace, and the peer of each of
// its veths, from one socket and one request.
func listVeths() (cookie uint64, peers map[int]int, err error) {
	socket, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.NETLINK_ROUTE)
	if err != nil {
		return 0, nil, err
	}
	defer unix.Close(socket)
	request := nl.NewNetlinkRequest(unix.RTM_GETLINK, unix.NLM_F_DUMP)
	request.AddData(nl.NewIfInfomsg(unix.AF_UNSPEC))
	buf := make([]byte, 8192)
	cookie, cookieErr := unix.GetsockoptUint64(socket, unix.SOL_SOCKET, unix.SO_NETNS_COOKIE)
	_, writeErr := unix.Write(socket, request.Serialize())
	if err := errors.Join(cookieErr, writeErr); err != nil {
		return 0, nil, err
	}
	for peers = map[int]int{}; ; {
		n, err := unix.Read(socket, buf)
		if err != nil {
			return 0, nil, err
		}
		messages, err := syscall.ParseNetlinkMessage(buf[:n])
		for _, m := range messages {
			if m.Header.Type != unix.RTM_NEWLINK {
				return cookie, peers, nil
			}
			attributes, _ := syscall.ParseNetlinkRouteAttr(&m) // a peer that is missed fails the check afterwards
			for _, a := range attributes {
				if a.Attr.Type == unix.IFLA_LINK && binary.NativeEndian.Uint32(a.Value) != 0 {
					peers[int(nl.DeserializeIfInfomsg(m.Data).Index)] = int(binary.NativeEndian.Uint32(a.Value))
				}
			}
		}
		if err != nil {
			return 0, nil, err
		}
	}
}
