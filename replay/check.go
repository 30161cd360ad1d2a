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
	listEnds             int
	listFailed           bool
	retryAfter           time.Duration // the end of the last wait that a server asked for

	touched    []*pod // since the daemon was last at rest
	unsettled  []*pod // whose last error has yet to show in a transition
	deadlines  clock.Queue[*pod]
	backlog    backlog
	nextReview time.Duration // of the backlog
	frozen     bool          // every pod that could converge has, and must stay as it is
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
	aim, lastIntent            aim // the second is what aim goes back to if a deletion is undone
	reported, paused, enrolled bool
	unnamed, terminating       bool // unnamed tells that its API object was reported gone
	mirror                     string
	shown, added               *sandbox // by the API, and by the last ADD until the API has moved past it
	everAdded                  bool
	announced                  bool       // the API has moved to a sandbox since the first update
	moves                      int        // how often it was told of a new sandbox
	adds                       []*sandbox // named by the ADDs that have no answer yet
	version                    uint64
	annotated                  bool
	doubt                      bool // a write has failed since the last that succeeded
	maybeSet                   bool // one of those was an annotate

	// What the daemon has seen.
	lost      bool          // its sandbox was found to be gone
	lostSince time.Duration // in every failure since then
	// blindLookups counts the failed lookups in a row while no sandbox had a marker.
	blindLookups  int
	lostInspected bool // and this daemon had inspected it
	inspected     bool
	sawProtected  bool   // since its sandbox was last found to be gone
	touchedKernel bool   // something of ours has been there, or an attach was tried
	cookie        uint64 // of the sandbox that it last found

	// The backoff.
	failures    int
	exact       bool // the machine's count is failures, and not just at least that
	excused     bool // intent has changed since the last call began
	notBefore   time.Duration
	callBy      time.Duration
	callFor     string // the guarantee behind callBy
	writeAfter  time.Duration
	convergedAt time.Duration

	// Its place in line.
	work      work
	workSince time.Duration
	checkBy   time.Duration // one verify interval after it was last seen enforced
	overdue   bool          // it is in the backlog for a call
	// withdrawalLateAt is the number of the first call after its withdrawal was found
	// to be late, or zero. If a worker was free then, that is surely for want of a writer.
	withdrawalLateAt     int
	withdrawalLateSurely bool
	lastLookAt           int  // the number of its last inspection
	attached, checking   bool // it is Attached; it is that or Annotated

	// The annotation of a wanted pod.
	sawAt                  time.Duration // of the last call, if that saw it enforced
	suspect, repairFailed  bool
	blindFirst, blindSince time.Duration // since the last inspection; and since the last new sandbox too
	withdrawBy             time.Duration
	withdrawn              bool // since the last failed attempt

	// Errors.
	unreported                backend.Op
	lastError                 errorKey
	lastText                  string
	noticed                   []string
	warned, warnedSinceIntent bool

	converged bool
	deadline  clock.Entry[*pod]
}

// callWatch is what the checker knows about one call.
type callWatch struct {
	stale      bool // its attempt was overtaken by events
	withdrawal bool
	check      bool
	// beforeWrite tells that it may be a last look, which holds a writer.
	beforeWrite bool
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
		*w = podWatch{active: true, exact: true, callBy: never, convergedAt: never, sawAt: never, checkBy: never, lostSince: never}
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

func (w *podWatch) located() bool { return w.shown != nil || w.everAdded }

// oneLocation reports whether the daemon has heard of no other sandbox than the one
// that the API showed first.
func (w *podWatch) oneLocation() bool { return w.shown != nil && !w.everAdded && w.moves <= 1 }

// halted reports whether the daemon must leave the pod as it is.
func (w *podWatch) halted() bool { return w.paused && w.aim != aimDeleted }

// forget starts over, for a daemon with no memory.
func (c *checker) forget() {
	for _, pod := range c.p.present {
		c.forgetPod(pod)
	}
	*c = checker{p: c.p, settings: c.settings, fastTime: c.fastTime, listBy: never}
}

// forgetPod starts over for one pod, which the daemon no longer holds.
func (c *checker) forgetPod(pod *pod) {
	pod.watch.deadline.Remove()
	pod.watch = podWatch{}
	for _, s := range pod.living {
		s.watch = sandboxWatch{}
	}
}

// forgetIfDropped starts over for a deleted pod, if the daemon has let it go.
func (c *checker) forgetIfDropped(pod *pod) {
	if pod.watch.aim == aimDeleted && c.p.status(pod).Pod.UID == "" {
		c.forgetPod(pod)
	}
}
