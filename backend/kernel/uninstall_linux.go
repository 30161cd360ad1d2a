package kernel

import (
	"context"
	"errors"
	"fmt"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel/internal/failure"
)

func uninstall(cfg Config, detach func(*Backend) error) error {
	if cfg.Observe {
		return errors.New("kernel: uninstall: Config.Observe is set, and an observer changes nothing")
	}
	b, err := New(cfg.forUninstall())
	if err != nil {
		return err
	}
	defer b.Close()
	if err := detach(b); err != nil {
		return err
	}
	if left := b.store.UIDs(); len(left) > 0 {
		return fmt.Errorf("kernel: uninstall: %d pods are still marked, among them %q", len(left), left[0])
	}
	return failure.During("kernel: uninstall", b.store.Destroy())
}

// forUninstall returns a valid Config without programs.
func (c Config) forUninstall() Config {
	c.Plan = nil
	c.LoadPlan = nil
	c.addIPMapStep(nil)
	c.Inbound = nil
	c.Outbound = nil
	c.XDP = nil
	c.TC = nil
	c.TCPeerEgress = nil
	c.TCPodIngress = nil
	c.TCPodEgress = nil
	if c.ControlMap == nil && c.SetControl == nil && c.ClearControl == nil {
		// The entries of a control map go with the map, and that with its programs.
		c.SetControl = func(context.Context, string, backend.Sandbox) error {
			return errors.New("the daemon is being uninstalled")
		}
		c.ClearControl = func(context.Context, string, backend.Sandbox) error { return nil }
	}
	return c
}
