package recorded

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	"github.com/podenroll/podenroll/fsm"
)

// v010Pod is the part of what v0.1.0 knew of a pod that shows in a timeline.
type v010Pod struct {
	// storedPod has the last definite intent, the last IPs and path that were not
	// empty, and the newest annotation.
	storedPod
	state fsm.State

	reported bool // an update has named it
	deleted  bool // by a delete, by a successor, or found as an orphan
	gone     bool // a write found no API object
	orphan   bool // known only from a list

	added       *storedPod // the sandbox that an enroll named
	fallingBack bool       // that sandbox was not found, and the reported one is tried
	cookie      uint64     // of the sandbox that was last found

	enforced bool
	// owned tells that the kernel may hold something of ours. It is kept right
	// only from Detached until the pod is wanted or torn down again.
	owned bool

	failures    int
	steadySince *time.Duration // when it last converged; nil after a restart

	backendCall, write *v010Call // in flight
}

// goal is what a pod should come to.
type goal int

const (
	goalNone goal = iota
	goalEnroll
	goalRemove
	goalFinish
	goalForget
)

func (p *v010Pod) goal() goal {
	switch {
	case p.absent():
		return goalForget
	case p.Finished:
		return goalFinish
	case p.Intent == fsm.Wanted:
		return goalEnroll
	case p.Intent == fsm.Unwanted:
		return goalRemove
	}
	return goalNone
}

func (p *v010Pod) wanted() bool  { return p.goal() == goalEnroll }
func (p *v010Pod) absent() bool  { return p.deleted || p.gone }
func (p *v010Pod) located() bool { return p.added != nil || len(p.IPs) > 0 }

// checking reports whether the pod's backend calls are a drift check.
func (p *v010Pod) checking() bool { return p.state == fsm.Attached || p.state == fsm.Annotated }

// withdrawing reports whether the pod's write, if it has one, removes a false
// annotation. Such a write fails without a transition.
func (p *v010Pod) withdrawing() bool { return p.state != fsm.Attached && p.state != fsm.Detached }

// abandonAttempt makes the result of a call in flight count for nothing.
func (p *v010Pod) abandonAttempt() {
	p.fallingBack = false
	for _, call := range []*v010Call{p.backendCall, p.write} {
		if call != nil {
			call.abandoned = true
		}
	}
}

// suspectLeftovers is what an uninstall assumed of every pod that has a sandbox.
func (p *v010Pod) suspectLeftovers() {
	if !p.absent() && p.located() {
		p.owned = true
	}
}

// observe takes the annotation's state, unless a later version is known.
func (p *v010Pod) observe(annotated bool, version uint64) {
	if version != 0 && version < p.Version {
		return
	}
	p.Annotated = annotated
	p.Version = max(p.Version, version)
}

// locate takes an update's IPs and path, and reports whether they announce a new
// sandbox.
func (p *v010Pod) locate(in *storedPod) (moved bool) {
	if p.Finished {
		p.IPs = nil
		p.Path = ""
		p.added = nil
		return false
	}
	if p.covers(in) && (len(in.IPs) == 0 || containsAll(in.IPs, p.IPs)) {
		return false
	}
	addedWasReported := p.added != nil && len(p.IPs) > 0 && containsAll(p.added.IPs, p.IPs)
	if addedWasReported && !containsAll(p.added.IPs, in.IPs) {
		p.added = nil
	}
	p.Path = cmp.Or(in.Path, p.Path)
	if len(in.IPs) > 0 {
		p.IPs = in.IPs
	}
	if !p.located() || p.added != nil && p.added.covers(in) {
		return false
	}
	p.enforced = false
	return true
}

// covers reports whether other has no IP or path that s lacks.
func (s *storedPod) covers(other *storedPod) bool {
	return (other.Path == "" || other.Path == s.Path) && containsAll(s.IPs, other.IPs)
}

func containsAll(ips, wanted []netip.Addr) bool {
	for _, ip := range wanted {
		if !slices.Contains(ips, ip) {
			return false
		}
	}
	return true
}
