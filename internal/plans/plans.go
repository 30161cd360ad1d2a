// Package plans turns a backend's own parts and a user's steps into a [backend.Session]. The
// real kernel and the fake both use it, so a step is tested on the code that runs it.
//
// A backend supplies a [Base] for each session, and a [Store] for notes. A note says that a
// step may hold something for one sandbox, and keeps what Remove will need. It is stored
// before Ensure, and deleted once Inspect has found nothing left.
package plans

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/podenroll/podenroll/backend"
)

// Base is a session on the parts that a backend has itself. Its Inspect puts control, xdp and
// tc in Parts, and any other that is in the plan or is Owned in Named, where only Name and
// Finding count.
type Base interface {
	backend.Session
	// Plan returns the pod's plan, which [Runner.Check] has passed. Nil stands for the three
	// parts of a [backend.Backend]. For a pod that is Leaving, it need not load one: the
	// error then matches [backend.ErrUnknownPlan].
	Plan(ctx context.Context) ([]backend.PartSpec, error)
	// Visit calls fn while the sandbox is open. Of a marked sandbox, the cookie is enough. The
	// error is fn's, or matches [backend.ErrNoSandbox] or [backend.ErrConflict].
	Visit(ctx context.Context, sandbox backend.Sandbox, fn func(Place) error) error
	// Exists reports whether the pod has a marked sandbox with the cookie, even one that
	// cannot be visited.
	Exists(ctx context.Context, cookie uint64) (bool, error)
	// Mark gives a sandbox the pod's marker, and is called within its Visit. While
	// [Runner.Holds] is true, the marker stays, and does not count as control state.
	Mark(ctx context.Context, sandbox backend.Sandbox) error
	// Unmark removes the pod's marker of that sandbox, if it has one and nothing else is left.
	Unmark(ctx context.Context, cookie uint64) error
}

// Place is an open sandbox.
type Place struct {
	Sandbox backend.Sandbox
	Netns   backend.Netns
	// Addresses has those that it holds, but for loopback and link-local ones.
	Addresses []netip.Addr
	// HasInterface tells that it has an eligible one.
	HasInterface bool
}

// Runner has the steps of one daemon. It is safe for concurrent use.
type Runner struct {
	steps map[string]*step
	names []string // of the steps, sorted
	notes *notebook
	busy  addressLocks
}

type step struct {
	backend.Step
	name string
	// listing holds a token while its List runs, and guards listed.
	listing chan struct{}
	listed  bool
}

// Config says what a [Runner] works with.
type Config struct {
	Steps map[string]backend.Step
	Store Store
	// Observer tells that another daemon may be changing the Store, which is then read anew
	// for each inspection.
	Observer bool
}

// New reads the notes that earlier daemons have left.
func New(config Config) (*Runner, error) {
	r := &Runner{steps: map[string]*step{}, names: slices.Sorted(maps.Keys(config.Steps))}
	for _, name := range r.names {
		if err := checkStep(name, config.Steps[name]); err != nil {
			return nil, err
		}
		r.steps[name] = &step{Step: config.Steps[name], name: name, listing: make(chan struct{}, 1)}
	}
	var err error
	r.notes, err = openNotebook(config.Store, config.Observer)
	return r, err
}

// Open returns a session that has the base's parts, and the steps. It closes the base.
func (r *Runner) Open(target backend.Target, base Base) backend.Session {
	return &session{Base: base, runner: r, target: target}
}

// Holds reports whether a stored note is about a pod's sandbox.
func (r *Runner) Holds(uid string, cookie uint64) bool {
	return slices.ContainsFunc(r.notes.of(uid), func(n *Note) bool { return n.Cookie == cookie && n.stored() })
}

// List returns the marked pods and those for which a step may hold something, sorted.
func (r *Runner) List(ctx context.Context, marked []string) ([]string, error) {
	for _, name := range r.names {
		if err := r.adopt(ctx, r.steps[name]); err != nil {
			return nil, err
		}
	}
	uids := slices.Concat(marked, r.notes.uids())
	slices.Sort(uids)
	return slices.Compact(uids), nil
}

// adopt asks a step, once, what it holds. What no note knows of is from before a reboot.
func (r *Runner) adopt(ctx context.Context, s *step) error {
	lister, lists := s.Step.(backend.StepLister)
	if !lists {
		return nil
	}
	select {
	case s.listing <- struct{}{}:
		defer func() { <-s.listing }()
	case <-ctx.Done():
		return fmt.Errorf("%s: list: %w", s.name, ctx.Err())
	}
	if s.listed {
		return nil
	}
	held, err := askList(ctx, lister)
	if err != nil {
		return fmt.Errorf("%s: list: %w", s.name, err)
	}
	if slices.ContainsFunc(held, func(pod backend.StepPod) bool { return pod.UID == "" }) {
		return fmt.Errorf("%s: list: it has returned a pod without a UID", s.name)
	}
	for i := range held {
		r.notes.adopt(noteOf(s.name, &held[i]))
	}
	s.listed = true
	return nil
}

func askList(ctx context.Context, lister backend.StepLister) (held []backend.StepPod, err error) {
	defer panicAsError(&err)
	return lister.List(ctx)
}
