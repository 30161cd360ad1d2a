package kernel

import (
	"context"
	"fmt"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel/internal/netns"
	"github.com/podenroll/podenroll/backend/kernel/internal/rtnl"
	"github.com/podenroll/podenroll/internal/plans"
)

// podSession is one pod, for the length of an attempt, or of one call of a backend.Backend.
// It is a [plans.Base]. From call to call it keeps
//   - the namespace that was last named to it, for as long as its path still leads to it;
//   - what Resolve or the last inspection read there, for the calls that follow.
type podSession struct {
	b        *Backend
	uid      string
	planName string
	leaving  bool

	// plan is set once a call has needed it, and borrowed too if it is a named one. Both last
	// only for that call, so that an idle session keeps no plan from being unloaded.
	plan     *plan
	borrowed *loadedPlan

	kept *netns.Netns
	// listed has the interfaces of kept, if Resolve has read them and the sandbox is unmarked. They
	// serve one inspection, which cannot find the pod enforced. The one that does reads them anew.
	listed []rtnl.Interface
	// view is the sandbox of kept, with its ledger and devices. It is nil if they must be read anew.
	view *sandboxSession
	// attached has the parts that have been attached since view was read.
	attached []string
	// postponed has the parts whose change waits for another part: see finishPostponed.
	postponed []partID
	// visiting is the sandbox of a Visit that is under way.
	visiting *visit
}

var _ plans.Base = (*podSession)(nil)

// beginCall lets go of a namespace that nothing else may be keeping alive.
func (p *podSession) beginCall() {
	if p.kept != nil && !p.kept.StillAtPath() {
		p.release()
	}
}

func (p *podSession) endCall() error {
	borrowed := p.borrowed
	p.plan, p.borrowed = nil, nil
	if borrowed == nil {
		return nil
	}
	return p.b.returnPlan(borrowed)
}

// Close implements [backend.Session].
func (p *podSession) Close() {
	if p.b.sessions.remove(p) {
		p.release()
	}
}

func (p *podSession) release() {
	p.forgetView()
	p.listed = nil
	if p.kept != nil {
		p.kept.Close()
		p.kept = nil
	}
}

// keep takes over a namespace, in place of the one that was kept.
func (p *podSession) keep(ns *netns.Netns) {
	if ns != p.kept {
		p.release()
		p.kept = ns
	}
}

func (p *podSession) forgetView() {
	p.view = nil
	p.attached = nil
}

// retrying is retryInterrupted for a call that may use the view. A failure ends that.
func (p *podSession) retrying(ctx context.Context, call func() error) error {
	return retryInterrupted(ctx, func() error {
		err := call()
		if err != nil {
			p.forgetView()
		}
		return err
	})
}

// Plan implements [plans.Base].
func (p *podSession) Plan(ctx context.Context) ([]backend.PartSpec, error) {
	if p.plan == nil {
		found, err := p.findPlan(ctx)
		if err != nil {
			return nil, fmt.Errorf("plan %q: %w", p.planName, err)
		}
		p.plan = found
	}
	return p.plan.specs, nil
}

// usePlanIfLoaded sets p.plan, if that takes no call of LoadPlan.
func (p *podSession) usePlanIfLoaded() {
	if p.planName == "" {
		p.plan = p.b.defaultPlan
		return
	}
	p.borrowed = p.b.borrowIfLoaded(p.planName)
	if p.borrowed != nil {
		p.plan = p.borrowed.plan
	}
}

func (p *podSession) findPlan(ctx context.Context) (*plan, error) {
	p.usePlanIfLoaded()
	switch {
	case p.plan != nil:
		return p.plan, nil
	case p.planName == "":
		return nil, fmt.Errorf("%w: the pod was given no plan, and Config has no default one", backend.ErrUnknownPlan)
	case p.leaving:
		return nil, backend.ErrUnknownPlan
	}
	borrowed, err := p.b.borrowPlan(ctx, p.planName)
	if err != nil {
		return nil, err
	}
	p.borrowed = borrowed
	return borrowed.plan, nil
}

// currentPlan is for what follows Plan in a call. A removal goes by the ledger, and can do without.
func (p *podSession) currentPlan() *plan {
	if p.plan == nil {
		return noPlan
	}
	return p.plan
}

// partID is a part that the backend has itself.
type partID struct {
	// kind is TC for a named part, whether it has TC programs, a cgroup program or both.
	kind backend.Part
	// name is empty for a built-in one.
	name string
}

func partNamed(name string) (partID, error) {
	if kind, builtIn := backend.BuiltIn(name); builtIn {
		return partID{kind: kind}, nil
	}
	return partID{kind: backend.TC, name: name}, plans.CheckName(name)
}
