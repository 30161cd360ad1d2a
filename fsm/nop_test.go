package fsm

import (
	"context"

	"github.com/podenroll/podenroll/backend"
)

// nop is a backend and an annotator for a machine that makes no call.
type nop struct{ backend.Backend }

func (nop) Annotate(context.Context, Pod) (uint64, error)   { return 0, nil }
func (nop) Unannotate(context.Context, Pod) (uint64, error) { return 0, nil }
