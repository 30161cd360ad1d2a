package kube

import (
	"context"

	"github.com/podenroll/podenroll/gate"
)

var _ gate.Keeper = (*Enroller)(nil)

// Admit is [gate.Keeper.Admit].
func (e *Enroller) Admit(ctx context.Context, sandbox gate.Sandbox) error {
	_, err := e.Enroll(ctx, sandbox.PodUID, sandbox.NetnsPath, sandbox.IPs)
	return err
}

// Release is [gate.Keeper.Release]. The machine finds out by itself that a sandbox
// has gone.
func (e *Enroller) Release(gate.Sandbox) {}
