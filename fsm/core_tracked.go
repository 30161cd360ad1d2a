package fsm

import (
	"cmp"
	"slices"
	"time"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/clock"
	"github.com/podenroll/podenroll/fsm/internal/podstate"
	"github.com/podenroll/podenroll/fsm/internal/sched"
)

// tracked is all that a Core knows about one pod. A field that bears on a
// decision must also be in podSnapshot.
type tracked struct {
	// Pod has the last definite Intent, the last IPs and path that were not
	// empty, and the newest Annotated and Version of any event or write.
	Pod
	leads podstate.Leads
	miss  *failure // why a lead of this pass found nothing

	reported bool // an Update has named it
	enrolled bool // Intent comes from Enroll, so an unknown one does not pause it
	paused   bool // its intent is unknown just now
	deleted  bool // by Delete, by a successor, or found as an orphan
	gone     bool // the annotator says so, whatever late events say
	orphan   bool // known only from its marker

	// A failed write may have been applied, and no event can prove that it was
	// not. Only a write that succeeds clears these.
	maybeSet, maybeCleared bool

	state    State
	step     step
	priority sched.Lane
	turn     bool // it holds one of the Writers
	calls    [laneCount]*flight

	sandbox   backend.Sandbox
	report    backend.Report // the last inspection
	changed   [3]bool        // the parts that were attached or detached since
	inspected bool           // no new sandbox has been told of since report
	lost      bool           // the last look found no sandbox
	enforced  bool           // the last look saw every part
	broken    bool           // a part is known to be missing or outdated
	witnessed bool           // it, or a sandbox of it, is new to this machine, or was inspected by it
	owned     bool           // the kernel may hold something of ours
	suspected bool           // an uninstall has yet to look for unmarked programs
	awaited   bool           // known before Synced, and has had no attempt

	failures     int
	failure      *failure
	withdrawFail *failure

	since        time.Time // of state
	began        time.Time // of this attempt or check; its place in line
	dueAt        time.Time // of the next attempt or check
	seenAt       time.Time // of the first inspection in this pass that saw every part
	checkBy      time.Time // the deadline of the next check
	lostSince    time.Time // since when every failure has been a missing sandbox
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
	stepIdle    step = iota
	stepResolve      // find the sandbox
	stepRecall       // ask the markers for sandboxes, as no lead has found one
	stepInspect      // see what needs doing
	stepChange       // attach or detach the next part
	stepConfirm      // see that it was done
	stepWrite        // set or remove the annotation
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

// ended reports whether the API says that the pod is over. It may still run.
func (p *tracked) ended() bool { return p.absent() || p.Finished }

// mayHaveParts reports whether a teardown has anything to look for.
func (p *tracked) mayHaveParts() bool { return p.owned || p.suspected }

// halted reports whether the pod must be left as it is.
func (p *tracked) halted() bool { return p.paused && !p.absent() }

// claimed reports whether the annotation may be there.
func (p *tracked) claimed() bool { return !p.absent() && (p.Annotated || p.maybeSet) }

// needsAnnotation reports whether the annotation may be missing.
func (p *tracked) needsAnnotation() bool { return !p.Annotated || p.maybeCleared }

// checking reports whether the pod's calls are a check, not an attempt.
func (p *tracked) checking() bool { return p.state == Attached || p.state == Annotated }

func (p *tracked) busy() bool { return p.calls[laneBackend].live() || p.calls[laneAPI].live() }

func (p *tracked) located() bool { return !p.leads.Empty() }

func locationOf(pod *Pod) podstate.Location {
	return podstate.Location{IPs: pod.IPs, Path: pod.NetnsPath}
}

func (c *Core) track(uid string) *tracked {
	c.lastSerial++
	p := &tracked{Pod: Pod{UID: uid}, since: c.now, awaited: !c.synced, witnessed: c.synced}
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
	if in.Finished {
		return false
	}
	known, told := locationOf(&p.Pod), locationOf(in)
	told.Path = cmp.Or(told.Path, known.Path)
	if told.Empty() {
		return told.Path != known.Path
	}
	return !known.Equal(told)
}

// locate takes an event's IPs and path. It reports whether they announce a new
// sandbox, which they do not if Enroll told of it first. Watched tells that this
// is not the first event about the pod, whose IPs may be of any age.
func (p *tracked) locate(in *Pod, watched bool) (moved bool) {
	if in.Finished {
		p.IPs, p.NetnsPath, p.leads = nil, "", podstate.Leads{}
	}
	if !p.locationDiffers(in) {
		return false
	}
	p.NetnsPath = cmp.Or(in.NetnsPath, p.NetnsPath)
	if len(in.IPs) > 0 {
		p.IPs = slices.Clone(in.IPs)
	}
	if len(p.IPs) == 0 || !p.leads.Report(locationOf(&p.Pod), watched) {
		return false
	}
	p.witnessed = p.witnessed || watched
	p.forgetInspection()
	return true
}

// changeMirror takes the UID of a static pod's API object. If that is a new one,
// nothing that is known of the old one holds for it.
func (p *tracked) changeMirror(uid string) {
	if p.MirrorUID != uid {
		p.MirrorUID, p.gone, p.Annotated = uid, false, false
		p.Version, p.maybeSet, p.maybeCleared = 0, false, false
	}
}

func (p *tracked) noteInspection(report *backend.Report) {
	p.report = *report
	p.changed = [3]bool{}
	p.inspected = report.Running
	p.lost = !report.Running
	p.owned = report.Owned()
}

// forgetInspection is for news of another sandbox.
func (p *tracked) forgetInspection() {
	p.inspected, p.lost, p.enforced, p.broken = false, false, false, false
	p.lostSince = time.Time{}
}

// knowsLater reports whether a later version of the API object is known.
func (p *tracked) knowsLater(version uint64) bool { return version != 0 && version < p.Version }

// observe takes the annotation's state at some version of the API object.
func (p *tracked) observe(annotated bool, version uint64) {
	if !p.knowsLater(version) {
		p.Annotated, p.Version = annotated, max(p.Version, version)
	}
}
