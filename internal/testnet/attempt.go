package testnet

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/podenroll/podenroll/backend"
)

// Attempt does in one session as the state machine does, but for parts that depend on others: it
// sets the plan's parts up, verifies them, and then removes the surplus ones. For a target that is
// Leaving, it removes all. It returns the last inspection.
func Attempt(ctx context.Context, dataplane backend.Dataplane, target backend.Target, sandbox backend.Sandbox) (backend.Report, error) {
	session := dataplane.Open(target)
	defer session.Close()
	report, err := session.Inspect(ctx, sandbox)
	if err != nil {
		return report, err
	}
	if len(report.Named) == 0 && !target.Leaving {
		return report, errors.New("the plan has no named parts, so an attempt here would attach nothing")
	}
	pass := func(parts []backend.PartReport, needs func(backend.PartReport) bool, change func(context.Context, backend.Sandbox, string) error) error {
		var errs []error
		for _, part := range parts {
			if needs(part) {
				errs = append(errs, change(ctx, sandbox, part.Name))
			}
		}
		report, err = session.Inspect(ctx, sandbox)
		if err := errors.Join(append(errs, err)...); err != nil {
			return err
		}
		if i := slices.IndexFunc(report.Named, needs); i >= 0 {
			return fmt.Errorf("right after its change, a part is %+v", report.Named[i])
		}
		return nil
	}
	needsAttach := func(part backend.PartReport) bool {
		return !target.Leaving && !part.Surplus && part.Condition != backend.Current
	}
	if err := pass(report.Named, needsAttach, session.Attach); err != nil {
		return report, err
	}
	backward := slices.Clone(report.Named)
	slices.Reverse(backward)
	err = pass(backward, func(part backend.PartReport) bool { return part.Owned && (part.Surplus || target.Leaving) }, session.Detach)
	return report, err
}
