package steps

import (
	"context"
	"errors"
	"net/netip"
	"slices"

	"github.com/podenroll/podenroll/backend"
)

// bug is one mistake that a step's author could make.
type bug string

const (
	noBug             bug = "none"
	ensureTwice       bug = "Ensure is not idempotent"
	removeTwice       bug = "Remove is not idempotent"
	noTeardown        bug = "teardown is forgotten"
	halfATeardown     bug = "half of the teardown is forgotten"
	removeFromMemory  bug = "Remove relies on process memory"
	earlySuccess      bug = "success is reported early"
	swallowedError    bug = "an error is swallowed"
	halfDoneLooksDone bug = "a crash leaves it half done, and it then looks done"
)

var bugs = []bug{ensureTwice, removeTwice, noTeardown, halfATeardown, removeFromMemory, earlySuccess, swallowedError, halfDoneLooksDone}

// firewall stands in for iptables: a chain for each sandbox, and rules that jump to it from an IP.
// As there, a rule can be added twice, and it is an error to delete what is not there.
type firewall struct {
	chains map[uint64]bool
	jumps  []jump
	// queued has the jumps that have been accepted, and take effect with the next batch.
	queued []jump
}

type jump struct {
	from netip.Addr
	to   uint64
}

func jumpsOf(pod backend.StepPod) (jumps []jump) {
	for _, ip := range pod.IPs {
		jumps = append(jumps, jump{ip, pod.Sandbox.Cookie})
	}
	return jumps
}

func (f *firewall) has(j jump) bool { return slices.Contains(f.jumps, j) }

func (f *firewall) commit() {
	f.jumps = append(f.jumps, f.queued...)
	f.queued = nil
}

func (f *firewall) deleteChain(cookie uint64) error {
	if !f.chains[cookie] {
		return errors.New("no such chain")
	}
	delete(f.chains, cookie)
	return nil
}

func (f *firewall) allSet(pod backend.StepPod) bool {
	return f.chains[pod.Sandbox.Cookie] && !slices.ContainsFunc(jumpsOf(pod), func(j jump) bool { return !f.has(j) })
}

func (f *firewall) nothingLeft(pod backend.StepPod) bool {
	cookie := pod.Sandbox.Cookie
	return !f.chains[cookie] && !slices.ContainsFunc(f.jumps, func(j jump) bool { return j.to == cookie })
}

// kitWith returns the kit of a step that has one bug.
func kitWith(b bug) func() backend.StepKit {
	return func() backend.StepKit {
		f := &firewall{chains: map[uint64]bool{}}
		return backend.StepKit{
			New:         func() backend.Step { return &step{firewall: f, bug: b, ensured: map[uint64]bool{}} },
			AllSet:      f.allSet,
			NothingLeft: f.nothingLeft,
			Reboot:      func() { *f = firewall{chains: map[uint64]bool{}} },
		}
	}
}

type step struct {
	*firewall
	bug     bug
	ensured map[uint64]bool // by this process
}

// Inspect shares the author's mistakes: it does not look for what Remove forgets.
func (s *step) Inspect(_ context.Context, pod backend.StepPod) (backend.Finding, error) {
	s.commit()
	hasChain := s.chains[pod.Sandbox.Cookie]
	finding := backend.Finding{Owned: !s.nothingLeft(pod)}
	if s.allSet(pod) || s.bug == halfDoneLooksDone && hasChain {
		finding.Condition = backend.Current
	}
	switch s.bug {
	case noTeardown:
		finding.Owned = false
	case halfATeardown:
		finding.Owned = hasChain
	case removeFromMemory:
		finding.Owned = s.ensured[pod.Sandbox.Cookie]
	}
	return finding, nil
}

func (s *step) Ensure(ctx context.Context, pod backend.StepPod) error {
	cookie := pod.Sandbox.Cookie
	s.ensured[cookie] = true
	if err := backend.Checkpoint(ctx, "add the chain"); err != nil {
		return err
	}
	s.chains[cookie] = true
	for _, j := range jumpsOf(pod) {
		if s.has(j) && s.bug != ensureTwice {
			continue
		}
		err := backend.Checkpoint(ctx, "add a jump")
		switch {
		case err == nil:
			s.queued = append(s.queued, j)
		case s.bug == swallowedError:
		default:
			// Only a crash gets past this, and leaves the step half done.
			s.undo(cookie)
			return err
		}
	}
	if s.bug != earlySuccess {
		s.commit()
	}
	return nil
}

func (s *step) undo(cookie uint64) {
	s.queued = nil
	if !slices.ContainsFunc(s.jumps, func(j jump) bool { return j.to == cookie }) {
		delete(s.chains, cookie)
	}
}

func (s *step) Remove(ctx context.Context, pod backend.StepPod) error {
	cookie := pod.Sandbox.Cookie
	if s.bug == noTeardown || s.bug == removeFromMemory && !s.ensured[cookie] {
		return nil
	}
	if err := backend.Checkpoint(ctx, "delete the jumps"); err != nil {
		return err
	}
	s.commit()
	if s.bug != halfATeardown {
		s.deleteEachJumpOnce(cookie)
	}
	if !s.chains[cookie] && s.bug != removeTwice {
		return nil
	}
	delete(s.ensured, cookie)
	return s.deleteChain(cookie)
}

func (s *step) deleteEachJumpOnce(cookie uint64) {
	deleted := map[jump]bool{}
	s.jumps = slices.DeleteFunc(s.jumps, func(j jump) bool {
		first := j.to == cookie && !deleted[j]
		deleted[j] = true
		return first
	})
}
