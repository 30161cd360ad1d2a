package replay

import (
	"math"
	"time"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/clock"
	"github.com/podenroll/podenroll/fsm"
)

// checker holds the machine to the guarantees. It sees what the host tells the
// daemon, each call, and the world's truth, and works out from the guarantees'
// wording what may and must follow. It shares no decision with package fsm, not
// even the backoff formula.
type checker struct {
	p        *player
	settings fsm.Settings
	fastTime time.Duration

	synced, uninstalling bool
	listBy               time.Duration
	retryAfter           time.Duration // the end of the last wait that a server asked for

	touched   []*pod // since the daemon was last at rest
	unsettled []*pod // whose last error has yet to show in a transition
	deadlines clock.Queue[*pod]
	frozen    bool // every pod that could converge has, and must stay as it is
}

// never is a time that does not come.
const never = time.Duration(math.MaxInt64)

// aim is what the daemon has been told to do with a pod.
type aim uint8

const (
	aimUntold aim = iota
	aimWanted
	aimUnwanted
	aimFinished
	aimDeleted
)

// podWatch is what the checker knows about one pod under the running daemon.
type podWatch struct {
	active, touched bool // active tells that the times below are set up

	// What the daemon has been told.
	aim                        aim
	reported, paused, enrolled bool
	sandbox, added             [4]byte // the IPv4 addresses that stand for them
	version                    uint64
	annotated                  bool
	doubt                      bool   // a write has failed since the last that succeeded
	maybeSet                   bool   // one of those was an annotate
	lost                       bool   // its sandbox was found to be gone
	cookie                     uint64 // of the sandbox that it last found

	// The backoff.
	failures    int
	exact       bool // the machine's count is failures, and not just at least that
	excused     bool // intent has changed since the last call began
	notBefore   time.Duration
	callBy      time.Duration
	callFor     string // the guarantee behind callBy
	writeAfter  time.Duration
	convergedAt time.Duration

	// The annotation of a wanted pod.
	sawAt                  time.Duration // of the last call, if that saw it enforced
	suspect, repairFailed  bool
	blindFirst, blindSince time.Duration // since the last inspection; and since the last new sandbox too
	withdrawBy             time.Duration
	withdrawn              bool // since the last failed attempt

	// Errors.
	unreported backend.Op
	lastError  errorKey
	lastText   string
	noticed    []string

	converged bool
	deadline  clock.Entry[*pod]
}

// callWatch is what the checker knows about one call.
type callWatch struct {
	stale      bool // its attempt was overtaken by events
	withdrawal bool
}

func newChecker(p *player) *checker {
	c := &checker{p: p, settings: p.scenario.Settings, listBy: never}
	for n := 1; n <= c.settings.Retry.Fast && c.fastTime <= maxVirtualTime; n++ {
		wait := c.wait(n)
		if wait == c.settings.Retry.Period || c.settings.Retry.Factor == 1 || n == 1<<16 {
			c.fastTime += time.Duration(min(float64(wait)*float64(c.settings.Retry.Fast-n+1), float64(2*maxVirtualTime)))
			break
		}
		c.fastTime += wait
	}
	return c
}

// wait is the wait after failure n, before jitter.
func (c *checker) wait(n int) time.Duration {
	policy := c.settings.Retry
	if n > policy.Fast {
		return policy.Period
	}
	return time.Duration(min(float64(policy.Initial)*math.Pow(policy.Factor, float64(n-1)), float64(policy.Period)))
}

// shortest and longest bound a wait with its jitter, and allow for rounding.
func (c *checker) shortest(wait time.Duration) time.Duration { return wait - c.spread(wait) }
func (c *checker) longest(wait time.Duration) time.Duration  { return wait + c.spread(wait) }

func (c *checker) spread(wait time.Duration) time.Duration {
	if c.settings.Retry.Jitter == 0 {
		return 0
	}
	return time.Duration(float64(wait)*c.settings.Retry.Jitter) + 16
}

func (c *checker) violated(pod *pod, guarantee, message string) {
	c.p.fail(pod, Failure{Guarantee: guarantee, Message: message})
}

// watch returns a pod's notes, and has its deadlines looked at again.
func (c *checker) watch(pod *pod) *podWatch {
	w := &pod.watch
	if !w.active {
		*w = podWatch{active: true, exact: true, callBy: never, convergedAt: never, sawAt: never}
		w.deadline.Value, w.deadline.Rank = pod, uint64(pod.number)
		w.clearClaim()
	}
	if !w.touched {
		w.touched, c.touched = true, append(c.touched, pod)
	}
	return w
}

func (w *podWatch) clearClaim() {
	w.suspect, w.repairFailed, w.withdrawn = false, false, false
	w.blindFirst, w.blindSince, w.withdrawBy = never, never, never
}

func (w *podWatch) located() bool { return w.sandbox != [4]byte{} || w.added != [4]byte{} }

// halted reports whether the daemon must leave the pod as it is.
func (w *podWatch) halted() bool { return w.paused && w.aim != aimDeleted }

// forget starts over, for a daemon with no memory.
func (c *checker) forget() {
	for _, pod := range c.p.present {
		pod.watch = podWatch{}
	}
	*c = checker{p: c.p, settings: c.settings, fastTime: c.fastTime, listBy: never}
}

// told takes note of an event that is about to reach the daemon.
func (c *checker) told(m *message) {
	if m.pod != nil && m.pod.watch.aim == aimDeleted && !m.pod.deleted && c.p.status(m.pod).Pod.UID == "" {
		// Only a CNI add had named it, and the daemon has since let it go.
		m.pod.watch.deadline.Remove()
		m.pod.watch = podWatch{}
	}
	switch m.kind {
	case messageUpdate:
		c.toldUpdate(m.pod, &m.object)
	case messageDelete:
		if m.pod.watch.aim != aimUntold || m.pod.watch.reported {
			c.aimAt(m.pod, aimDeleted)
		}
	case messageEnroll:
		w := c.watch(m.pod)
		w.added, w.enrolled, w.paused = m.object.IPs[0].As4(), true, false
		c.aimAt(m.pod, aimWanted)
		c.moved(m.pod)
	case messageRetry:
		w := c.watch(m.pod)
		w.failures, w.notBefore, w.withdrawn = 0, 0, false
		if c.p.status(m.pod).State == fsm.Failed {
			w.callBy = c.p.now
		}
	case messageSynced:
		if !c.synced {
			c.synced, c.listBy = true, c.p.now
		}
	case messageUninstall:
		c.toldUninstall()
	}
}

func (c *checker) toldUpdate(pod *pod, o *fsm.Pod) {
	w := c.watch(pod)
	if !w.reported {
		w.reported = true
		for before := pod.predecessor; before != nil; before = before.predecessor {
			if before.watch.reported {
				c.aimAt(before, aimDeleted)
				break
			}
		}
	}
	w.learn(o.Annotated, o.Version)
	moved := false
	if o.Finished {
		w.sandbox, w.added = [4]byte{}, [4]byte{}
	} else if len(o.IPs) > 0 && o.IPs[0].As4() != w.sandbox {
		w.sandbox = o.IPs[0].As4()
		moved = w.sandbox != w.added
	}
	intent := o.Intent
	if o.Finished || c.uninstalling {
		intent = fsm.Unwanted
	}
	if w.paused = intent == fsm.Unknown && !w.enrolled; intent != fsm.Unknown {
		w.enrolled = false
	}
	switch {
	case o.Finished:
		c.aimAt(pod, aimFinished)
	case intent == fsm.Wanted:
		c.aimAt(pod, aimWanted)
	case intent == fsm.Unwanted:
		c.aimAt(pod, aimUnwanted)
	case w.aim == aimDeleted:
		c.aimAt(pod, aimWanted) // it was given up as one that only a CNI add had named
	}
	if moved && w.aim == aimWanted {
		c.moved(pod)
	}
}

func (w *podWatch) learn(annotated bool, version uint64) {
	if version >= w.version {
		w.annotated, w.version = annotated, version
	}
}

func (c *checker) toldUninstall() {
	if c.uninstalling {
		return
	}
	c.uninstalling = true
	for _, pod := range c.p.present {
		if w := &pod.watch; w.aim != aimUntold || w.reported {
			if w.paused, w.enrolled = false, false; w.aim <= aimWanted {
				c.aimAt(pod, aimUnwanted)
			}
			c.excuse(pod)
		}
	}
}

func (c *checker) aimAt(pod *pod, aim aim) {
	w := c.watch(pod)
	if w.aim == aim {
		return
	}
	suspect := w.suspect
	w.clearClaim()
	w.aim, w.suspect = aim, suspect
	c.excuse(pod)
	if aim == aimWanted && !w.located() {
		if w.blindFirst = c.p.now; pod.flights == [2]*flight{} && !w.paused {
			w.blindSince, w.withdrawBy = c.p.now, c.p.now+c.fastTime
		}
	}
}

func (c *checker) moved(pod *pod) {
	c.excuse(pod)
	pod.watch.blindSince, pod.watch.withdrawBy = never, never
}

// excuse ends a pod's wait, because its intent has changed.
func (c *checker) excuse(pod *pod) {
	w := c.watch(pod)
	w.failures, w.exact, w.excused, w.notBefore, w.callBy, w.convergedAt = 0, true, true, 0, never, never
	if w.aim == aimWanted && w.located() {
		w.callBy, w.callFor = c.p.now, "isolation"
	}
	overtake(pod)
}

func overtake(pod *pod) {
	for _, f := range pod.flights {
		if f != nil {
			f.watch.stale = true
		}
	}
}
