package nri

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/containerd/nri/pkg/stub"

	"github.com/podenroll/podenroll/clock"
)

const (
	// pluginIndex orders plugins, from 00 to 99. Ours comes late, to see a sandbox as
	// the others leave it.
	pluginIndex = "90"

	// handshakeTimeout is how long a runtime may take to list its sandboxes. It first
	// finishes every request that it has begun.
	handshakeTimeout = time.Minute

	// lingerTime is how long the connection stays open after the daemon was told to stop:
	//  1. The runtime has asked about a sandbox, and the daemon gets SIGTERM.
	//  2. The plugin refuses, and the NRI library sends that a moment later.
	//  3. Had the connection closed first, the runtime would take it for consent.
	lingerTime = 250 * time.Millisecond
)

var (
	errConnectionLost = errors.New("the connection was closed: the runtime has stopped, or an answer came too late")
	errEventsRefused  = errors.New("the runtime closed the connection when the plugin had subscribed")
)

// runtimeInfo is how a runtime names itself.
type runtimeInfo struct{ name, version string }

// hasValidators reports whether the runtime is known to: containerd from 2.2 on.
func (r *runtimeInfo) hasValidators() bool {
	var major, minor int
	_, err := fmt.Sscanf(strings.TrimPrefix(r.version, "v"), "%d.%d", &major, &minor)
	return r.name == "containerd" && err == nil && (major > 2 || major == 2 && minor >= 2)
}

// session is one connection to the runtime.
type session struct {
	config    Config
	timers    clock.Clock
	sandboxes *ledger
	// validates tells in which request a container is checked: as a validator, or else
	// in CreateContainer.
	validates bool
}

// serve connects, calls onReady once the runtime has taken the plugin on, and returns
// why the connection has ended.
func (s *session) serve(ctx context.Context, onReady func()) error {
	socket, err := new(net.Dialer).DialContext(ctx, "unix", s.config.Socket)
	if err != nil {
		return err
	}
	conn := &watchedConn{Conn: socket, closed: make(chan struct{})}
	defer conn.Close() // the stub then stops by itself
	defer linger(ctx, conn)

	lifetime, cancel := context.WithCancel(ctx)
	defer cancel()
	p := &plugin{session: s, lifetime: lifetime, synchronized: make(chan struct{}, 1)}
	if err := s.handshake(ctx, conn, p); err != nil {
		return err
	}
	onReady()

	select {
	case <-conn.closed:
		return errConnectionLost
	case <-ctx.Done():
		return ctx.Err()
	}
}

// linger waits for lingerTime if the daemon was told to stop.
func linger(ctx context.Context, conn *watchedConn) {
	if ctx.Err() == nil {
		return
	}
	select {
	case <-conn.closed:
	case <-time.After(lingerTime):
	}
}

// handshake registers the plugin, and waits for the runtime's list of sandboxes.
func (s *session) handshake(ctx context.Context, conn *watchedConn, p *plugin) error {
	client, err := stub.New(p,
		stub.WithConnection(conn), stub.WithPluginName(s.config.Name), stub.WithPluginIdx(pluginIndex),
		stub.WithLogger(stubLogger{s.config.Logger}),
	)
	if err != nil {
		return err
	}
	limit := s.timers.NewTimer(handshakeTimeout)
	defer limit.Stop()

	// Start never returns if the runtime goes away between registering the plugin and
	// configuring it, so nothing may wait for it.
	failed := make(chan error, 1)
	go func() {
		if err := client.Start(context.WithoutCancel(ctx)); err != nil {
			failed <- err
		}
	}()
	select {
	case <-p.synchronized:
		return nil
	case err = <-failed:
	case <-conn.closed:
		err = errors.New("the connection was closed before the runtime took the plugin on")
	case <-limit.C():
		return fmt.Errorf("the runtime has not listed its sandboxes in %v", handshakeTimeout)
	case <-ctx.Done():
		return ctx.Err()
	}
	if runtime := p.runtime.Load(); runtime != nil && !runtime.hasValidators() {
		return errEventsRefused
	}
	return err
}

// watchedConn tells when it is closed. The stub closes it as soon as a read fails.
type watchedConn struct {
	net.Conn
	once   sync.Once
	closed chan struct{}
}

func (c *watchedConn) Close() error {
	c.once.Do(func() { close(c.closed) })
	return c.Conn.Close()
}
