package plans

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/retry"
)

func (s *session) Attach(ctx context.Context, sandbox backend.Sandbox, name string) error {
	plan, err := s.plan(ctx)
	if err != nil {
		return err
	}
	if plan == nil {
		return s.Base.Attach(ctx, sandbox, name)
	}
	if !has(plan, name) {
		return fmt.Errorf("the pod's plan has no part %q", name)
	}
	step := s.runner.steps[name]
	err = s.Visit(ctx, sandbox, func(place Place) error {
		switch {
		case !place.HasInterface:
			return backend.ErrNoInterface
		case step != nil:
			return s.ensure(ctx, step, plan, &place)
		}
		return nil
	})
	if err != nil || step != nil {
		return err
	}
	return s.Base.Attach(ctx, sandbox, name)
}

// ensure sets a step up in a sandbox. What it has left in those that are gone goes first: a
// step that keeps one thing for each pod would otherwise lose the new one to the old's Remove.
func (s *session) ensure(ctx context.Context, step *step, plan []backend.PartSpec, place *Place) error {
	v := s.view(step.name, place)
	living, gone, err := s.sortOut(ctx, v.elsewhere, place.Sandbox.Cookie)
	if err != nil {
		return err
	}
	staying := slices.Concat(v.here, living)
	var errs []error
	for _, n := range gone {
		if err := s.remove(ctx, step, n, nil, staying); err != nil {
			errs = append(errs, fmt.Errorf("in an earlier sandbox: %w", err))
		}
	}
	return backend.Join(append(errs, s.noteAndEnsure(ctx, step, plan, &v))...)
}

func (s *session) noteAndEnsure(ctx context.Context, step *step, plan []backend.PartSpec, v *view) error {
	unlock, err := s.runner.busy.lock(ctx, step.name, v.pod.IPs)
	if err != nil {
		return err
	}
	defer unlock()
	if err := s.Mark(ctx, v.pod.Sandbox); err != nil {
		return err
	}
	if note := v.note(step.name, plan); !v.noted(note) || v.here[0].Plan != note.Plan {
		if err := s.runner.notes.put(note, v.here); err != nil {
			return err
		}
	}
	return step.Ensure(ctx, v.pod)
}

func (s *session) Detach(ctx context.Context, sandbox backend.Sandbox, name string) error {
	step, notes := s.runner.steps[name], s.notesOn(name)
	switch {
	case step == nil && len(notes) == 0:
		return s.Base.Detach(ctx, sandbox, name)
	case step == nil:
		return retry.Mark(fmt.Errorf("the pod has the step %q, and this daemon does not: keep a step until no pod has it", name), retry.Permanent, 0)
	}
	var errs []error
	for _, n := range notes {
		errs = append(errs, s.visitIfThere(ctx, sandboxOf(n, sandbox), func(place *Place) error {
			if place != nil && !n.isAbout(place) {
				place = nil
			}
			return s.remove(ctx, step, n, place, nil)
		}))
	}
	if !slices.ContainsFunc(notes, func(n *Note) bool { return n.Cookie == sandbox.Cookie }) {
		errs = append(errs, s.removeUnnoted(ctx, step, sandbox))
	}
	return backend.Join(errs...)
}

// sandboxOf returns a note's sandbox, with its path if that is the given one.
func sandboxOf(n *Note, given backend.Sandbox) backend.Sandbox {
	if n.Cookie == given.Cookie {
		return given
	}
	return backend.Sandbox{Cookie: n.Cookie}
}

// removeUnnoted removes what a daemon's earlier code may have set in a sandbox.
func (s *session) removeUnnoted(ctx context.Context, step *step, sandbox backend.Sandbox) error {
	return s.visitIfThere(ctx, sandbox, func(place *Place) error {
		if place == nil {
			return nil
		}
		pod := s.view(step.name, place).pod
		unlock, err := s.runner.busy.lock(ctx, step.name, pod.IPs)
		if err != nil {
			return err
		}
		defer unlock()
		return removeAndConfirm(ctx, step, pod)
	})
}

// remove undoes what a note tells of, and then deletes it. The place is nil if its sandbox is
// gone. The pod's notes that are staying keep their IPs.
func (s *session) remove(ctx context.Context, step *step, n *Note, place *Place, staying []*Note) error {
	unlock, err := s.runner.busy.lock(ctx, step.name, n.IPs)
	if err != nil {
		return err
	}
	defer unlock()
	pod := n.pod()
	pod.IPs, err = s.ownIPs(ctx, step, n, staying)
	if err != nil {
		return err
	}
	if place != nil {
		pod.Sandbox = place.Sandbox
		pod.Netns = place.Netns
	}
	if err := removeAndConfirm(ctx, step, pod); err != nil {
		return err
	}
	if err := s.runner.notes.delete(n); err != nil {
		return err
	}
	return s.Unmark(ctx, n.Cookie)
}

var errStillThere = errors.New("something of it is still there right after it was removed")

func removeAndConfirm(ctx context.Context, step *step, pod backend.StepPod) error {
	if err := step.Remove(ctx, pod); err != nil {
		return err
	}
	finding, err := step.Inspect(ctx, pod)
	if err == nil && finding.Owned {
		return errStillThere
	}
	return err
}
