// Package server answers the plugin's requests with a [gate.Keeper].
package server

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/podenroll/podenroll/gate"
	"github.com/podenroll/podenroll/gate/cni/internal/wire"
	"github.com/podenroll/podenroll/internal/plain"
)

const (
	// ioTimeout limits the reading of a request, and the writing of a response.
	ioTimeout = 10 * time.Second
	// defaultTimeout and maxTimeout are for a request with no limit or a long one.
	defaultTimeout = 10 * time.Second
	maxTimeout     = 4 * time.Minute
	// maxRefusal keeps a refusal within a message.
	maxRefusal = 4096
	// acceptPause follows a failed accept, as when descriptors have run out.
	acceptPause = 100 * time.Millisecond
)

// Installer remembers for which networks the runtime has called a drop-in, and knows
// what keeps the plugin from being in place.
type Installer interface {
	Problem() string
	SawDropIn(network string)
	LoadsDropIns(network string) bool
}

// Server answers requests. Every exported field is required.
type Server struct {
	Keeper    gate.Keeper
	Installer Installer
	Logger    *slog.Logger

	lastStart atomic.Pointer[time.Time]
}

// Serve answers until ctx ends or the listener is closed. It closes the listener,
// and returns when every call to the keeper has.
func (s *Server) Serve(ctx context.Context, listener net.Listener) {
	var handlers sync.WaitGroup
	defer handlers.Wait()
	defer listener.Close()
	defer context.AfterFunc(ctx, func() { listener.Close() })()
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			s.Logger.Warn("cannot accept a call of the CNI plugin", "error", err.Error())
			time.Sleep(acceptPause)
			continue
		}
		handlers.Add(1)
		go func() {
			defer handlers.Done()
			s.handle(ctx, conn)
		}()
	}
}

func (s *Server) handle(ctx context.Context, conn net.Conn) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()

	_ = conn.SetReadDeadline(time.Now().Add(ioTimeout)) // fails only once conn is closed
	request, err := wire.Read[wire.Request](conn)
	switch {
	case errors.Is(err, wire.ErrMalformed):
		s.Logger.Warn("bad request on the gate's socket", "error", err.Error())
	case err != nil:
		return
	default:
		err = s.answer(ctx, request)
	}
	if ctx.Err() != nil {
		return // no refusal: after a hang-up, the plugin asks the next daemon
	}

	response := wire.Response{Version: wire.Version, OK: err == nil, LoadsDropIns: s.Installer.LoadsDropIns(request.Network)}
	if request.Op == wire.OpPing {
		response.Problem = plain.Text(s.Installer.Problem())
		if last := s.lastStart.Load(); last != nil {
			response.LastCall = *last
		}
	}
	if err != nil {
		text := plain.Text(err.Error())
		response.Error = text[:min(len(text), maxRefusal)]
	}
	_ = conn.SetWriteDeadline(time.Now().Add(ioTimeout))
	_ = wire.Write(conn, response) // fails only if the plugin has left
}

func (s *Server) answer(ctx context.Context, request wire.Request) error {
	sandbox := gate.Sandbox{
		PodUID: request.PodUID, Namespace: request.Namespace, Name: request.Name,
		ID: request.SandboxID, NetnsPath: request.NetnsPath, IPs: request.IPs, Annotations: request.Annotations,
	}
	switch request.Op {
	case wire.OpPing:
		return nil
	case wire.OpRelease:
		if sandbox.PodUID != "" {
			s.Keeper.Release(sandbox)
		}
		return nil
	case wire.OpStart:
		sandbox.Occasion = gate.Starting
		now := time.Now()
		s.lastStart.Store(&now)
		// Only an ADD is proof: a runtime may take other commands' chains from a cache.
		if request.DropIn {
			s.Installer.SawDropIn(request.Network)
		}
	case wire.OpRecheck:
		sandbox.Occasion = gate.Rechecking
	default:
		return fmt.Errorf("the daemon speaks version %d of the protocol, which has no operation %.40q", wire.Version, request.Op)
	}
	if sandbox.PodUID == "" {
		return errors.New("the runtime has not told the pod's UID, in K8S_POD_UID")
	}

	timeout := defaultTimeout
	if request.TimeoutMillis > 0 {
		timeout = time.Duration(min(request.TimeoutMillis, maxTimeout.Milliseconds())) * time.Millisecond
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if err := s.Keeper.Admit(ctx, sandbox); err != nil {
		return explain(err, sandbox.NetnsPath)
	}
	return nil
}

// explain adds a likely cause to a refusal, if the daemon cannot see the sandbox.
func explain(refusal error, netnsPath string) error {
	if _, err := os.Stat(netnsPath); netnsPath == "" || !errors.Is(err, fs.ErrNotExist) {
		return refusal
	}
	return fmt.Errorf("%w; the daemon does not see %q: mount the host's %q into its container, with HostToContainer propagation",
		refusal, netnsPath, filepath.Dir(netnsPath))
}
