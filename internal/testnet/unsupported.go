//go:build !linux

package testnet

import (
	"context"
	"errors"

	"github.com/podenroll/podenroll/backend"
)

// Available returns why the kernel cannot be used here.
func Available() error { return errors.New("the kernel backend needs Linux") }

// Isolate fails on this system.
func Isolate(context.Context) (exitCode int, child bool, err error) { return 0, false, Available() }

// NewWorld fails on this system.
func NewWorld(Options) (backend.World, error) { return nil, Available() }

// HaveTCX is false on this system.
func HaveTCX() bool { return false }
