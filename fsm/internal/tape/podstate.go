package tape

import (
	"net/netip"
	"slices"
	"time"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm/internal/podstate"
	"github.com/podenroll/podenroll/fsm/internal/sched"
)

// PodState is the snapshot of one pod. The entry's Pod has the rest.
type PodState struct {
	State    State `json:"is"`
	Step     step  `json:"step,omitempty"`
	Priority lane  `json:"priority,omitempty"`
	// Queued tells that the pod stands in line for a call.
	Queued bool `json:"queued,omitempty"`
	// Flags has the flags that are true.
	Flags flagSet `json:"flags,omitempty"`
	// Times has the times that are set.
	Times timeSet `json:"times,omitzero"`
	// Added is the location of the newest ADD.
	Added *Pod   `json:"added,omitempty"`
	Leads []lead `json:"leads,omitempty"`
	// Miss is why a lead of this pass found nothing, in a call of MissOp.
	Miss     *Error     `json:"miss,omitempty"`
	MissOp   backend.Op `json:"missOp,omitempty"`
	Cookie   uint64     `json:"cookie,omitempty"`
	Report   *Report    `json:"report,omitempty"`
	Failures int        `json:"failures,omitempty"`
	Op       backend.Op `json:"op,omitempty"`
	Error    *Error     `json:"error,omitempty"`
	Calls    []Call     `json:"calls,omitempty"`

	// Changed has the parts that the attempt has changed, but for those that have a flag.
	Changed       []string       `json:"changed,omitempty"`
	FailedChanges []failedChange `json:"failedChanges,omitempty"`
	FailingParts  []string       `json:"failingParts,omitempty"`
	LostParts     []lostPart     `json:"lostParts,omitempty"`
	EarlierPlans  []string       `json:"earlierPlans,omitempty"`
}

type failedChange struct {
	Op    backend.Op `json:"op"`
	Error Error      `json:"error"`
}

type lostPart struct {
	Name   string   `json:"name"`
	Redone []uint64 `json:"redone,omitempty"`
}

type lead struct {
	IPs       []netip.Addr `json:"ips,omitempty"`
	Path      string       `json:"path,omitempty"`
	Reported  bool         `json:"reported,omitempty"`
	Added     bool         `json:"added,omitempty"`
	Waiting   bool         `json:"waiting,omitempty"`
	Announced bool         `json:"announced,omitempty"`
	Yielded   bool         `json:"yielded,omitempty"`
	Cookie    uint64       `json:"cookie,omitempty"`
	Misses    int          `json:"misses,omitempty"`
	Sight     sight        `json:"sight,omitempty"`
	Progress  progress     `json:"progress,omitempty"`
}

// Tracked is what a PodState has flags and times for.
type Tracked struct {
	podstate.Snapshot
	// Since is when the pod entered its state.
	Since time.Time
	// builtInChanged is Changed for the parts that have a flag.
	builtInChanged [3]bool
	// unused takes the flags that only earlier releases wrote.
	unused bool
}

// Store sets s to the stored form of a pod, but for its State, Queued and Calls, and
// for what the entry's Pod has. Times count from start. It reuses the memory that s has.
func (s *PodState) Store(uid string, t *Tracked, start time.Time) {
	report := s.Report
	if report == nil {
		report = &Report{}
	}
	report.Store(&t.Report)
	*s = PodState{
		Step: storeStep(t.Step), Priority: lane(t.Lane), Times: t.storeTimes(start),
		Cookie: t.Cookie, Report: report, Failures: t.Failures, Leads: s.Leads[:0],
	}
	s.storeParts(t)
	s.Flags = t.storeFlags()
	for _, l := range t.Leads {
		s.Leads = append(s.Leads, storeLead(l))
	}
	if !t.LastAdded.Empty() {
		s.Added = &Pod{UID: uid, IPs: t.LastAdded.IPs, NetnsPath: t.LastAdded.Path}
	}
	if t.Miss != nil && t.Step.Kind != podstate.Idle {
		s.Miss, s.MissOp = StoreFailure(t.Miss), t.Miss.Op
	}
	if t.Failure != nil {
		s.Error, s.Op = StoreFailure(t.Failure), t.Failure.Op
	}
}

// Load is the inverse of Store. A step is stored without its kind, which follows
// from the rest: an attempt that makes backend calls comes back as a Setup.
func (s *PodState) Load(pod *Pod, start time.Time) *Tracked {
	t := &Tracked{Snapshot: podstate.Snapshot{
		Terminating: pod.Terminating, Shown: podstate.Location{IPs: pod.IPs, Path: pod.NetnsPath},
		MirrorUID: pod.MirrorUID, Version: pod.Version, Annotated: pod.Annotated,
		Step: steps[stepWords[s.Step]], Lane: sched.Lane(s.Priority), Miss: s.Miss.loadFailure(s.MissOp),
		Cookie: s.Cookie, Report: s.Report.Load(), Failures: s.Failures, Failure: s.Error.loadFailure(s.Op),
	}}
	t.loadFlags(s.Flags)
	t.loadTimes(&s.Times, start)
	s.loadParts(t, pod)
	if s.Added != nil {
		t.LastAdded = podstate.Location{IPs: s.Added.IPs, Path: s.Added.NetnsPath}
	}
	for _, l := range s.Leads {
		t.Leads = append(t.Leads, l.load())
	}
	if t.Leads == nil && !t.Shown.Empty() {
		// Version 0.1.0 stored no leads, and had one at a time.
		t.Leads = []podstate.Lead{{Location: t.Shown, Reported: true, Sandbox: backend.Sandbox{Cookie: s.Cookie}, Progress: podstate.Visiting}}
	}
	return t
}

// storeParts also sets those of t's flags that tell of changed parts.
func (s *PodState) storeParts(t *Tracked) {
	s.FailingParts, s.EarlierPlans = t.FailingParts, t.EarlierPlans
	for _, name := range t.Changed {
		if part, builtIn := backend.BuiltIn(name); builtIn {
			t.builtInChanged[part] = true
		} else {
			s.Changed = append(s.Changed, name)
		}
	}
	for _, failure := range t.FailedChanges {
		s.FailedChanges = append(s.FailedChanges, failedChange{Op: failure.Op, Error: *StoreFailure(failure)})
	}
	for _, lost := range t.LostParts {
		s.LostParts = append(s.LostParts, lostPart(lost))
	}
}

// loadParts needs t's flags.
func (s *PodState) loadParts(t *Tracked, pod *Pod) {
	t.Plan, t.FailingParts, t.EarlierPlans = pod.Plan, s.FailingParts, s.EarlierPlans
	for part, changed := range t.builtInChanged {
		if changed {
			t.Changed = append(t.Changed, backend.Part(part).String())
		}
	}
	t.Changed = append(t.Changed, s.Changed...)
	for _, failed := range s.FailedChanges {
		t.FailedChanges = append(t.FailedChanges, failed.Error.loadFailure(failed.Op))
	}
	for _, lost := range s.LostParts {
		t.LostParts = append(t.LostParts, podstate.LostPart(lost))
	}
}

// steps has what each of stepWords stands for today.
var steps = map[string]podstate.Step{
	"idle":            {Kind: podstate.Idle},
	"resolve":         {Kind: podstate.Setup, Stage: podstate.Lookup},
	"resolveReported": {Kind: podstate.Setup, Stage: podstate.Lookup},
	"recall":          {Kind: podstate.Setup, Stage: podstate.Recall},
	"inspect":         {Kind: podstate.Setup, Stage: podstate.Inspect},
	"lastLook":        {Kind: podstate.Setup, Stage: podstate.Inspect},
	"change":          {Kind: podstate.Setup, Stage: podstate.Change},
	"confirm":         {Kind: podstate.Setup, Stage: podstate.Confirm},
	"sweep":           {Kind: podstate.Setup, Stage: podstate.Sweep},
	"prune":           {Kind: podstate.Setup, Stage: podstate.Prune},
	"write":           {Kind: podstate.Write},
}

func storeStep(s podstate.Step) step {
	if s == (podstate.Step{Kind: podstate.Idle}) {
		return 0 // as most pods of a snapshot are
	}
	if s.Stage != podstate.NoStage {
		s.Kind = podstate.Setup
	}
	return step(slices.IndexFunc(stepWords, func(word string) bool { return steps[word] == s }))
}

func storeLead(l podstate.Lead) lead {
	return lead{
		IPs: l.Location.IPs, Path: l.Location.Path,
		Reported: l.Reported, Added: l.Added, Waiting: l.Waiting, Announced: l.Announced, Yielded: l.Yielded,
		Cookie: l.Sandbox.Cookie, Misses: l.Misses, Sight: sight(l.Sight), Progress: progress(l.Progress),
	}
}

func (l lead) load() podstate.Lead {
	return podstate.Lead{
		Location: podstate.Location{IPs: l.IPs, Path: l.Path},
		Reported: l.Reported, Added: l.Added, Waiting: l.Waiting, Announced: l.Announced, Yielded: l.Yielded,
		Sandbox: backend.Sandbox{Cookie: l.Cookie}, Misses: l.Misses, Sight: podstate.Sight(l.Sight), Progress: podstate.Progress(l.Progress),
	}
}
