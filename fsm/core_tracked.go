package fsm

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/clock"
)

// tracked is all that a Core knows about one pod. A field that bears on a
// decision must also be in podSnapshot.
type tracked struct {
	// Pod has the last definite Intent, the last IPs and path that were not
	// empty, and the newest Annotated and Version of any event or write.
	Pod
	added *location // from Enroll; tried before Pod's own

	reported bool // an Update has named it
	enrolled bool // Intent comes from Enroll, so an unknown one does not pause it
	sighted  bool // added has been found
	paused   bool // its intent is unknown just now
	deleted  bool // by Delete, by a successor, or found as an orphan
	gone     bool // the annotator says so, whatever late events say
	orphan   bool // known only from its marker

	// A failed write may have been applied, and no event can prove that it was
	// not. Only a write that succeeds clears these.
	maybeSet, maybeCleared bool

	state State
	step  step
	turn  bool // it holds one of the Writers
	calls [laneCount]*flight

	sandbox   backend.Sandbox
	report    backend.Report // the last inspection, plus our changes since
	inspected bool           // report is about this sandbox
	lost      bool           // the last look found no sandbox
	enforced  bool           // the last look saw every part
	owned     bool           // the kernel may hold something of ours
	awaited   bool           // known before Synced, and has had no attempt

	failures     int
	failure      *failure
	withdrawFail *failure

	since        time.Time // of state
	began        time.Time // of this attempt or check; its place in line
	dueAt        time.Time // of the next attempt or check
	steadySince  time.Time // of convergence, or of Attached
	blindSince   time.Time // since when it could not be inspected
	withdrawAt   time.Time // from when its annotation must go
	writeAfter   time.Time // the server's retry-after
	failingSince time.Time
	exposedSince time.Time // since when it is wanted, has a sandbox and is not enforced

	timer, place clock.Entry[*tracked]
	history      []change
	quiet        *quiet
}

// step is the call that a pod makes next, or has in flight. Going idle while a
// call is in flight abandons the attempt: that call's result will be ignored.
type step uint8

const (
	stepIdle            step = iota
	stepResolve              // find the sandbox
	stepResolveReported      // find it by the reported IPs, as Enroll's sandbox is gone
	stepInspect              // see what needs doing
	stepChange               // attach or detach the next part
	stepConfirm              // see that it was done
	stepLastLook             // see it again, now that it is the pod's turn to write
	stepWrite                // set or remove the annotation
)

// goal is what a pod should come to. Any change of it restarts the pod at once.
type goal uint8

const (
	goalNone goal = iota
	goalEnroll
	goalRemove
	goalFinish
	goalForget
)

func (p *tracked) goal() goal {
	switch {
	case p.absent():
		return goalForget
	case p.Finished:
		return goalFinish
	case p.Intent == Wanted:
		return goalEnroll
	case p.Intent == Unwanted:
		return goalRemove
	}
	return goalNone
}

func (p *tracked) wanted() bool { return p.goal() == goalEnroll }

// absent reports whether the pod has no API object.
func (p *tracked) absent() bool { return p.deleted || p.gone }

// halted reports whether the pod must be left as it is.
func (p *tracked) halted() bool { return p.paused && !p.absent() }

// claimed reports whether the annotation may be there.
func (p *tracked) claimed() bool { return !p.absent() && (p.Annotated || p.maybeSet) }

// needsAnnotation reports whether the annotation may be missing.
func (p *tracked) needsAnnotation() bool { return !p.Annotated || p.maybeCleared }

// broken reports whether a part is known to be missing or outdated.
func (p *tracked) broken() bool { return p.inspected && !p.report.Enforced() }

// checking reports whether the pod's calls are a check, not an attempt.
func (p *tracked) checking() bool { return p.state == Attached || p.state == Annotated }

func (p *tracked) busy() bool { return p.calls[laneBackend].live() || p.calls[laneAPI].live() }

func (p *tracked) located() bool { return p.added != nil || !p.location().empty() }

func (p *tracked) location() location { return location{p.IPs, p.NetnsPath} }

// location is what leads to a sandbox: IPs, and perhaps a path. Its slice is never changed in place.
type location struct {
	ips  []netip.Addr
	path string
}

func (l location) empty() bool { return len(l.ips) == 0 }

// covers reports whether other says nothing that l does not.
func (l location) covers(other location) bool {
	return (other.path == "" || other.path == l.path) && containsAll(l.ips, other.ips)
}

func containsAll(ips, wanted []netip.Addr) bool {
	for _, ip := range wanted {
		if !slices.Contains(ips, ip) {
			return false
		}
	}
	return true
}

func (c *Core) track(uid string) *tracked {
	c.lastSerial++
	p := &tracked{Pod: Pod{UID: uid}, since: c.now, awaited: !c.synced}
	c.adopt(p, c.lastSerial)
	return p
}

func (c *Core) adopt(p *tracked, serial uint64) {
	p.timer = clock.Entry[*tracked]{Value: p, Rank: serial}
	p.place = clock.Entry[*tracked]{Value: p, Rank: serial}
	c.pods[p.UID] = p
}

func (p *tracked) intentDiffers(in *Pod) bool {
	if in.Intent == Unknown {
		return !p.paused && !p.enrolled
	}
	return p.paused || p.enrolled || p.Intent != in.Intent || p.Finished != in.Finished
}

// intend takes an event's intent.
func (p *tracked) intend(in *Pod) {
	if in.Intent == Unknown {
		p.paused = !p.enrolled
	} else {
		p.paused, p.enrolled, p.Intent, p.Finished = false, false, in.Intent, in.Finished
	}
}

func (p *tracked) locationDiffers(in *Pod) bool {
	if p.Finished {
		return false
	}
	return !p.location().covers(location{in.IPs, in.NetnsPath}) || len(in.IPs) > 0 && !containsAll(in.IPs, p.IPs)
}

// locate takes an event's IPs and path. It reports whether they announce a new
// sandbox, which they do not if Enroll told of it first.
func (p *tracked) locate(in *Pod) (moved bool) {
	if p.Finished {
		p.IPs, p.NetnsPath, p.added = nil, "", nil
	}
	if !p.locationDiffers(in) {
		return false
	}
	told := location{in.IPs, in.NetnsPath}
	if p.added != nil && len(p.IPs) > 0 && containsAll(p.added.ips, p.IPs) && !containsAll(p.added.ips, in.IPs) {
		p.added = nil // the API has shown Enroll's sandbox, and moved on
	}
	if p.NetnsPath = cmp.Or(in.NetnsPath, p.NetnsPath); len(in.IPs) > 0 {
		p.IPs = slices.Clone(in.IPs)
	}
	if !p.located() || p.added != nil && p.added.covers(told) {
		return false
	}
	p.forgetInspection()
	return true
}

func (p *tracked) forgetInspection() { p.inspected, p.lost, p.enforced = false, false, false }

// knowsLater reports whether a later version of the API object is known.
func (p *tracked) knowsLater(version uint64) bool { return version != 0 && version < p.Version }

// observe takes the annotation's state at some version of the API object.
func (p *tracked) observe(annotated bool, version uint64) {
	if !p.knowsLater(version) {
		p.Annotated, p.Version = annotated, max(p.Version, version)
	}
}
