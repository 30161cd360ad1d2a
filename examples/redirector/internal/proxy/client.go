// Package proxy is a TCP proxy that listens inside each pod that it is handed, and its client.
// It keeps nothing across a restart.
package proxy

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"syscall"
	"time"
)

// Port is where the proxy listens in a pod.
const Port = 15006

// Sandbox is what the proxy is told of a pod. It goes by the Cookie of the network namespace.
type Sandbox struct {
	Cookie                          uint64
	Namespace, Name, ServiceAccount string
}

// A connection carries one request and its answer, as a packet each.
type request struct {
	Verb    string // "has", "remove", or "add" with the namespace's descriptor
	Sandbox Sandbox
}

type answer struct {
	Has   bool
	Error string
}

// Client talks to the proxy at a Unix socket.
type Client struct{ Socket string }

// Has reports whether the proxy serves the sandbox. One that is away serves none.
func (c Client) Has(ctx context.Context, sandbox Sandbox) (bool, error) {
	has, err := c.ask(ctx, request{"has", sandbox}, nil)
	return has, unlessAway(err)
}

// Add returns once the proxy listens in the network namespace.
func (c Client) Add(ctx context.Context, sandbox Sandbox, netns int) error {
	_, err := c.ask(ctx, request{"add", sandbox}, syscall.UnixRights(netns))
	return err
}

// Remove returns once the proxy has let go of the sandbox.
func (c Client) Remove(ctx context.Context, sandbox Sandbox) error {
	_, err := c.ask(ctx, request{"remove", sandbox}, nil)
	return unlessAway(err)
}

// Watch calls started whenever it finds a proxy that it has not seen before, until ctx ends.
func (c Client) Watch(ctx context.Context, started func()) {
	redial := time.NewTicker(100 * time.Millisecond)
	defer redial.Stop()
	for {
		_ = c.connected(ctx, func(conn *net.UnixConn) error { // any error means: dial again
			started()
			_, err := io.Copy(io.Discard, conn) // ends with the proxy
			return err
		})
		select {
		case <-ctx.Done():
			return
		case <-redial.C:
		}
	}
}

func (c Client) ask(ctx context.Context, r request, rights []byte) (has bool, err error) {
	message, err := json.Marshal(r)
	if err != nil {
		return false, err
	}
	var a answer
	err = c.connected(ctx, func(conn *net.UnixConn) error {
		if _, _, err := conn.WriteMsgUnix(message, rights, nil); err != nil {
			return err
		}
		return json.NewDecoder(conn).Decode(&a)
	})
	if err == nil && a.Error != "" {
		err = errors.New(a.Error)
	}
	if err != nil {
		return false, fmt.Errorf("proxy: %s: %w", r.Verb, err)
	}
	return a.Has, nil
}

func (c Client) connected(ctx context.Context, use func(*net.UnixConn) error) error {
	conn, err := new(net.Dialer).DialContext(ctx, "unixpacket", c.Socket)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer closeWith(ctx, conn)()
	return use(conn.(*net.UnixConn))
}

// closeWith closes c when ctx ends, unless stop is called first.
func closeWith(ctx context.Context, c io.Closer) (stop func() bool) {
	return context.AfterFunc(ctx, func() { _ = c.Close() })
}

func unlessAway(err error) error {
	if errors.Is(err, syscall.ENOENT) || errors.Is(err, syscall.ECONNREFUSED) {
		return nil
	}
	return err
}
