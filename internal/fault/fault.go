// Package fault makes a call fail on purpose, in the same way for the fake
// kernel and for scenarios.
package fault

import (
	"context"
	"slices"
	"strconv"

	"github.com/podenroll/podenroll/backend"
)

// Effect is what a fault does to one call.
type Effect struct {
	// Err is the error that the call reports.
	Err error
	// Applied lets the call take effect all the same.
	Applied bool
	// Interfaces, if not empty, limits the fault to these interfaces (0 is eth0).
	Interfaces []int
}

// Run makes the call under one fault of the whole call, or under several of
// single interfaces. Of those, the first that names an interface applies to it.
func Run(ctx context.Context, call func(context.Context) error, effects ...Effect) error {
	if len(effects[0].Interfaces) == 0 {
		return effects[0].inject(func() error { return call(ctx) })
	}
	return call(backend.WithInterceptor(ctx, func(name string, work func() error) error {
		for _, e := range effects {
			if slices.ContainsFunc(e.Interfaces, func(i int) bool { return name == InterfaceName(i) }) {
				return e.inject(work)
			}
		}
		return work()
	}))
}

func (e Effect) inject(work func() error) error {
	if e.Applied {
		// The caller hears of the fault either way, whatever the work says.
		_ = work()
	}
	return e.Err
}

// InterfaceName returns the name of a test sandbox's interface number i.
func InterfaceName(i int) string { return "eth" + strconv.Itoa(i) }
