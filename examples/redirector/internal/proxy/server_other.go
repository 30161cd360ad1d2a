//go:build !linux

package proxy

import (
	"context"
	"errors"
	"log/slog"
)

// Serve fails on this system.
func Serve(context.Context, string, *slog.Logger) error { return errors.New("the proxy needs Linux") }
