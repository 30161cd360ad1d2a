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
// It waits until ctx ends for a daemon that still runs the gate, which would only
// install the plugin again.
func Uninstall(ctx context.Context, config Config) error {
	if err := config.Validate(); err != nil {
		return err
	}
	config = config.withDefaults()
	lock, err := config.awaitLock(ctx)
	if err == nil {
		defer lock.Close()
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	} else if binary, err := install.CheckBinary(config.dirs()); err == nil {
		// The entry may well be in a folder that this process was not told of.
		return fmt.Errorf("cni: uninstall: %q is installed, but the folder of configurations, %q, does not exist", binary, config.ConfDir)
	}
	if err := install.Remove(config.dirs()); err != nil {
		return fmt.Errorf("cni: uninstall: %w", err)
	}
	if err := server.RemoveSocket(config.Socket); err != nil {
		return fmt.Errorf("cni: uninstall: %w", err)
	}
	return nil
}
