package cni

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/podenroll/podenroll/gate/cni/internal/install"
	"github.com/podenroll/podenroll/gate/cni/internal/server"
)

// Uninstall takes the plugin out of every configuration in ConfDir, and then removes
// its binary and the socket. Pods then start without a daemon. It is safe to call
// again, and on a node that never had a gate.
//
// It fails, and leaves the binary, if that was installed for another ConfDir: an entry
// without its binary would fail every pod.
//
// It waits until ctx ends for a daemon that still runs the gate, which would only
// install the plugin again.
func Uninstall(ctx context.Context, config Config) error {
	if err := config.Validate(); err != nil {
		return err
	}
	config = config.withDefaults()
	lock, err := config.awaitLock(ctx)
	switch {
	case err == nil:
		defer lock.Close()
	case errors.Is(err, fs.ErrNotExist):
	case errors.Is(err, fs.ErrPermission) && !config.dirs().HasGate():
	default:
		return err
	}
	if err := install.Remove(config.dirs(), config.Logger); err != nil {
		return fmt.Errorf("cni: uninstall: %w", err)
	}
	if err := server.RemoveSocket(config.Socket); err != nil {
		return fmt.Errorf("cni: uninstall: %w", err)
	}
	return nil
}
