package proxy

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

type server struct {
	log  *slog.Logger
	mu   sync.Mutex
	pods map[uint64]*pod // by cookie
}

// Serve runs the proxy until ctx ends, and logs each connection that it carries. Only its own
// user can reach the socket.
func Serve(ctx context.Context, socket string, log *slog.Logger) error {
	if err := os.Remove(socket); err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	listener, err := net.ListenUnix("unixpacket", &net.UnixAddr{Name: socket})
	if err != nil {
		return err
	}
	defer listener.Close()
	if err := os.Chmod(socket, 0o600); err != nil {
		return err
	}
	s := &server{log: log, pods: map[uint64]*pod{}}
	var clients sync.WaitGroup
	serving, stop := context.WithCancel(ctx)
	closeWith(serving, listener)
	for {
		var conn *net.UnixConn
		if conn, err = listener.AcceptUnix(); err != nil {
			break
		}
		clients.Add(1)
		go func() {
			defer clients.Done()
			s.answer(serving, conn)
		}()
	}
	stop()
	clients.Wait()
	for _, p := range s.pods {
		p.close()
	}
	if ctx.Err() == nil {
		return err
	}
	return nil
}

func (s *server) answer(ctx context.Context, conn *net.UnixConn) {
	defer conn.Close()
	defer closeWith(ctx, conn)()
	message, control := make([]byte, 4096), make([]byte, unix.CmsgSpace(4))
	n, controlLen, _, _, err := conn.ReadMsgUnix(message, control)
	if err != nil {
		return // a client that only watched
	}
	var descriptors []int
	if controls, _ := unix.ParseSocketControlMessage(control[:controlLen]); len(controls) > 0 {
		descriptors, _ = unix.ParseUnixRights(&controls[0]) // "add" complains if there are none
	}
	has, err := s.carryOut(message[:n], descriptors)
	for _, fd := range descriptors {
		_ = unix.Close(fd)
	}
	a := answer{Has: has}
	if err != nil {
		a.Error = err.Error()
	}
	_ = json.NewEncoder(conn).Encode(a) // a client that misses it asks again
}

func (s *server) carryOut(message []byte, descriptors []int) (has bool, err error) {
	var r request
	if err := json.Unmarshal(message, &r); err != nil {
		return false, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	p, has := s.pods[r.Sandbox.Cookie]
	switch r.Verb {
	case "has":
		return has, nil
	case "remove":
		if has {
			p.close()
			delete(s.pods, r.Sandbox.Cookie)
		}
		return false, nil
	case "add":
		if has {
			return true, nil
		}
		if len(descriptors) != 1 {
			return false, fmt.Errorf("got %d descriptors: want the network namespace's", len(descriptors))
		}
		log := s.log.With("namespace", r.Sandbox.Namespace, "name", r.Sandbox.Name, "serviceAccount", r.Sandbox.ServiceAccount)
		if p, err = listenIn(descriptors[0], log); err != nil {
			return false, err
		}
		s.pods[r.Sandbox.Cookie] = p
		return true, nil
	}
	return false, fmt.Errorf("unknown verb %q", r.Verb)
}
