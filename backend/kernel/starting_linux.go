package kernel

import (
	"maps"
	"sync"
	"time"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel/internal/point"
)

// A gate has a pod enrolled before anything shows which network stack it will have:
//  1. The CNI gives the interface its addresses, and the ADD reaches us.
//  2. The runtime starts the sandbox. gVisor takes the addresses, and opens a packet socket.
//  3. A check finds the interface with its addresses, or without.
//
// So from 1 until the runtime must be done with 2, Inbound is on the hooks for both cases.

// startTime is how long a runtime is given from an ADD to a started sandbox.
const startTime = 2 * time.Minute

// newSandboxes carries the news of an ADD from Resolve to the first Attach, which makes
// the sandbox's marker. Its methods may be called concurrently.
type newSandboxes struct {
	mu sync.Mutex
	// startsUntil has the end of each one's start, by cookie.
	startsUntil map[uint64]time.Time
}

func (n *newSandboxes) note(cookie uint64, now time.Time) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.startsUntil == nil {
		n.startsUntil = map[uint64]time.Time{}
	}
	maps.DeleteFunc(n.startsUntil, func(_ uint64, end time.Time) bool { return now.After(end) })
	n.startsUntil[cookie] = now.Add(startTime)
}

func (n *newSandboxes) take(cookie uint64) (startsUntil time.Time, isNew bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	startsUntil, isNew = n.startsUntil[cookie]
	delete(n.startsUntil, cookie)
	return startsUntil, isNew
}

// noteIfStarting follows a Resolve.
func (b *Backend) noteIfStarting(pod backend.Pod, sandbox backend.Sandbox) {
	mayHaveInbound := b.programs[inbound] != nil || b.cfg.Plan != nil || b.cfg.LoadPlan != nil
	if pod.Added && mayHaveInbound && !b.cfg.Observe && b.store.MarkerOf(sandbox.Cookie) == nil {
		b.newSandboxes.note(sandbox.Cookie, b.now())
	}
}

// learnOfStart moves the news of an ADD to the sandbox's marker, and reports whether there was any.
func (s *sandboxSession) learnOfStart() bool {
	end, isNew := s.b.newSandboxes.take(s.marker.Cookie)
	if isNew {
		s.marker.Memo.StartsUntil = end
	}
	return isNew
}

func (s *sandboxSession) mayBeStarting() bool { return !s.marker.Memo.StartsUntil.IsZero() }

// endStartIfDue takes Inbound off the peer's egress wherever it has only stood by. That is
// the one change that a check makes: left to a repair, it would count as drift in every
// pod that a gate has let start. It follows listDevices.
func (s *sandboxSession) endStartIfDue() error {
	if !s.mayBeStarting() || s.plan == noPlan || s.b.now().Before(s.marker.Memo.StartsUntil) {
		return nil
	}
	s.marker.Memo.StartsUntil = time.Time{}
	for i := range s.devices {
		d := &s.devices[i]
		if !d.spare[point.PeerEgress] {
			continue
		}
		d.spare[point.PeerEgress] = false
		d.directed[point.PeerEgress] = false
		s.assignPrograms()
		for _, set := range s.plan.sets {
			if set.programs[inbound] == nil {
				continue
			}
			if err := s.as(set).dismissStandby(d); err != nil {
				return err
			}
		}
	}
	return s.releaseTailCalls(backend.TC)
}

// dismissStandby leaves the standby to the repair if the pod's ingress needs one.
func (s *sandboxSession) dismissStandby(d *device) error {
	standby := s.hookAt(d, point.PeerEgress)
	standby.MarkForRemoval = s.markForRemoval
	inPod, err := s.b.look(s.hookAt(d, point.PodIngress))
	if err != nil || !inPod.Ours || !standby.InLedger() {
		return err
	}
	return s.b.remove(standby)
}
