package cni

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"sync"
	"time"

	"github.com/podenroll/podenroll/clock"
	"github.com/podenroll/podenroll/gate"
	"github.com/podenroll/podenroll/gate/cni/internal/install"
	"github.com/podenroll/podenroll/gate/cni/internal/server"
)

const (
	lockPeriod   = 200 * time.Millisecond
	socketPeriod = time.Second
)

// Run answers the plugin with keeper, and keeps the plugin installed, until ctx ends.
// It then returns nil, and leaves the plugin in place: a node that shuts down must
// come back with its gate.
//
// If keeper has a method Synced() bool, as a kube.Enroller does, a node gets its first
// gate only once that returns true: a daemon that can never work then holds no pod.
// The socket is served, and an earlier install repaired, at once. A keeper that wraps
// an Enroller should pass the method on.
//
// Run fails if the Config is invalid, ConfDir does not exist, or it cannot read the
// plugin or listen. While another daemon runs a gate on the same ConfDir, it waits.
// What keeps it from installing, such as a primary CNI that has written no
// configuration yet, it logs and tries again.
func Run(ctx context.Context, keeper gate.Keeper, config Config) error {
	if keeper == nil {
		return errors.New("cni: the keeper is nil")
	}
	if err := config.Validate(); err != nil {
		return err
	}
	config = config.withDefaults()
	program, err := config.readPlugin()
	if err != nil {
		return fmt.Errorf("cni: cannot read the plugin to install: %w", err)
	}
	lock, err := config.awaitLock(ctx)
	if err != nil {
		if ctx.Err() != nil {
			err = nil
		}
		return err
	}
	defer lock.Close()

	// The socket comes first, so that a failure leaves no plugin that nothing answers.
	listener, err := server.Listen(config.Socket)
	if err != nil {
		return fmt.Errorf("cni: cannot listen: %w", err)
	}
	installer := install.New(config.dirs(), program, config.entry())
	ctx, stop := context.WithCancel(ctx)
	served := make(chan error, 1)
	go func() {
		defer stop()
		served <- config.serve(ctx, &server.Server{Keeper: keeper, Installer: installer, Logger: config.Logger}, listener)
	}()
	daemon := install.Daemon{Clock: clock.Real(), Logger: config.Logger, Synced: func() bool { return true }, InPlace: config.OnReady}
	if keeper, ok := keeper.(interface{ Synced() bool }); ok {
		daemon.Synced = keeper.Synced
	}
	installer.Keep(ctx, daemon)
	return <-served
}

// awaitLock waits for a daemon that has the gate, as a predecessor does for a moment.
func (c Config) awaitLock(ctx context.Context) (io.Closer, error) {
	warn := sync.OnceFunc(func() { c.Logger.Warn("waiting for another daemon to give up the CNI gate", "folder", c.ConfDir) })
	for {
		lock, err := install.Lock(c.ConfDir)
		if err == nil {
			return lock, nil
		}
		if !errors.Is(err, install.ErrLocked) || clock.SleepUntil(ctx, clock.Real(), time.Now().Add(lockPeriod)) != nil {
			return nil, fmt.Errorf("cni: %w", err)
		}
		warn()
	}
}

// serve serves until ctx ends. It listens anew if the socket's file is removed,
// since every pod would be held from then on.
func (c Config) serve(ctx context.Context, s *server.Server, listener net.Listener) error {
	var serving sync.WaitGroup
	defer serving.Wait()
	for {
		serving.Add(1)
		go func(listener net.Listener) {
			defer serving.Done()
			s.Serve(ctx, listener)
		}(listener)
		if !awaitRemoval(ctx, c.Socket) {
			return nil
		}
		c.Logger.Warn("the gate's socket was removed, and is made anew", "socket", c.Socket)
		listener.Close()
		var err error
		if listener, err = server.Listen(c.Socket); err != nil {
			return fmt.Errorf("cni: cannot listen: %w", err)
		}
	}
}

// awaitRemoval returns true when a file is gone, and false when ctx ends.
func awaitRemoval(ctx context.Context, path string) bool {
	for clock.SleepUntil(ctx, clock.Real(), time.Now().Add(socketPeriod)) == nil {
		if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
			return ctx.Err() == nil
		}
	}
	return false
}
