package replay

import (
	"time"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm"
)

// This file judges the machine while it cannot do all that is due. A full house
// puts a deadline off, and does not end it: the pod must be served as soon as a
// place is free, and before work that matters less.

const (
	// workerHeldFor is how long a backend call counts against the workers.
	workerHeldFor = 100 * time.Millisecond
	// firstAttemptWithin is how long a new pod goes before every check and retry.
	firstAttemptWithin = 200 * time.Millisecond
	// checksBeforeRetry is the most calls of checks in a row while a retry is late.
	checksBeforeRetry = 16
)

// work is what a pod's next calls are for.
type work uint8

const (
	workOther work = iota // a teardown, a repair, or a retry that an ADD waits for
	workFirst             // the first attempt after a change of intent
	workCheck
	workRetry
)

// backlog has the pods whose deadline has passed while no place was free. Some may
// have been served since.
type backlog struct {
	calls       [4][]*pod // by work, oldest first
	withdrawals []*pod

	// The calls in a row that went to others while one kind of work was late.
	retriesBeforeCheck, checksBeforeRetry int
	// lateCheckShown tells that a late check has been found in the statistics.
	lateCheckShown bool
}

func (b *backlog) empty() bool {
	return len(b.calls[workOther])+len(b.calls[workFirst])+len(b.calls[workCheck])+len(b.calls[workRetry])+len(b.withdrawals) == 0
}

// places is what the calls that are under way leave free.
type places struct {
	workers, hangingChecks, writers int
	// others is how many of the workers are not busy with a check.
	others int
	// nextFree is when the next call stops holding a worker.
	nextFree time.Duration
}

func (c *checker) places() places {
	taken := places{nextFree: never}
	count := func(f *flight) {
		switch {
		case f.expired:
			return
		case f.lane() == 1:
			taken.writers++
			return
		case c.p.now-f.began < workerHeldFor:
			taken.workers++
			if !f.watch.check {
				taken.others++
			}
			taken.nextFree = min(taken.nextFree, f.began+workerHeldFor)
		case f.watch.check:
			taken.hangingChecks++
		}
		if f.watch.beforeWrite {
			taken.writers++
		}
	}
	for _, f := range c.p.hanging {
		count(f)
	}
	for _, f := range c.p.ready {
		count(f)
	}
	return taken
}

// passed is called for a pod whose deadline has come, with the daemon at rest.
func (c *checker) passed(pod *pod, taken places) {
	w, now := &pod.watch, c.p.now
	workerFree := taken.workers < c.settings.Workers
	call, withdraw := c.obligations(pod)
	switch {
	case call <= now && workerFree:
		c.violated(pod, w.callFor, "an attempt or a check is due, and the machine makes none")
	case withdraw <= now && workerFree && taken.writers < c.settings.Writers:
		c.violated(pod, "no-stale-claim", "it is not known to be enforced, and its annotation is not withdrawn")
	}
	if call <= now && !w.overdue {
		w.overdue = true
		c.backlog.calls[w.work] = append(c.backlog.calls[w.work], pod)
	}
	if withdraw <= now && w.withdrawalLateAt == 0 {
		w.withdrawalLateAt, w.withdrawalLateSurely = c.p.result.Calls+1, workerFree
		c.backlog.withdrawals = append(c.backlog.withdrawals, pod)
	}
}

// reviewBacklog looks at the late pods again, if there is a place for them now.
func (c *checker) reviewBacklog(taken places) {
	c.nextReview = taken.nextFree
	if taken.workers >= c.settings.Workers {
		return
	}
	for work, pods := range c.backlog.calls {
		c.backlog.calls[work] = nil
		for _, pod := range pods {
			if pod.watch.overdue {
				c.passed(pod, taken)
			}
		}
	}
	var still []*pod
	for _, pod := range c.backlog.withdrawals {
		if _, withdraw := c.obligations(pod); withdraw <= c.p.now {
			c.passed(pod, taken)
			still = append(still, pod)
		} else {
			pod.watch.withdrawalLateAt = 0
		}
	}
	c.backlog.withdrawals = still
}

// late returns the pod that has been late for the shortest time with that kind of
// work, or nil.
func (c *checker) late(kind work) *pod {
	pods := c.backlog.calls[kind]
	for len(pods) > 0 {
		pod := pods[len(pods)-1]
		if call, _ := c.obligations(pod); pod.watch.overdue && pod.watch.work == kind && call <= c.p.now {
			c.backlog.calls[kind] = pods
			return pod
		}
		pods = pods[:len(pods)-1]
	}
	c.backlog.calls[kind] = nil
	return nil
}

// tookWorker checks that a backend call has not gone ahead of more urgent work.
func (c *checker) tookWorker(f *flight) {
	w, b := &f.pod.watch, &c.backlog
	w.overdue = false
	if c.p.inFlight >= c.settings.Workers {
		if taken := c.places(); taken.workers >= c.settings.Workers+taken.hangingChecks {
			c.violated(f.pod, "isolation", "a call has begun while every worker was taken")
		}
	}
	c.checkLatenessShows(f.pod)

	routine := w.work == workCheck || w.work == workRetry
	if first := c.late(workFirst); first != nil && first.watch.callFor == "isolation" {
		switch waited := c.p.now - first.watch.workSince; {
		case routine && waited <= firstAttemptWithin:
			c.violated(first, "isolation", "its first attempt waits for a check or a retry of "+f.pod.name)
		case first.watch.addWaits() && !w.everAdded:
			c.violated(first, "isolation", "a CNI plugin waits for it, and "+f.pod.name+" goes first")
		}
	}

	switch w.work {
	case workFirst:
		b.checksBeforeRetry = 0 // it may be sharing the retries' turns
	case workCheck:
		b.retriesBeforeCheck = 0
		b.checksBeforeRetry++
	case workRetry:
		b.retriesBeforeCheck++
		b.checksBeforeRetry = 0
	default:
		b.retriesBeforeCheck, b.checksBeforeRetry = 0, 0
	}
	if check := c.late(workCheck); check == nil {
		b.retriesBeforeCheck = 0
	} else if b.retriesBeforeCheck > 1 {
		c.violated(check, "drift-repaired", "its check is late, and retries of other pods go first")
	}
	if retry := c.late(workRetry); retry == nil || c.othersHoldAWorker() {
		b.checksBeforeRetry = 0
	} else if b.checksBeforeRetry > checksBeforeRetry {
		c.violated(retry, "never-give-up", "its retry is late, and checks of other pods take every call")
	}
}

// othersHoldAWorker reports whether a call that is no check's counts against the
// workers just now.
func (c *checker) othersHoldAWorker() bool { return c.places().others > 0 }

// addWaits reports whether an ADD has no answer yet.
func (w *podWatch) addWaits() bool { return len(w.adds) > 0 }

// checkLatenessShows holds the statistics to the first check that begins late.
func (c *checker) checkLatenessShows(pod *pod) {
	w := &pod.watch
	if c.backlog.lateCheckShown || w.work != workCheck || w.checkBy == never || c.p.now-w.checkBy <= c.settings.Verify/100 {
		return
	}
	c.backlog.lateCheckShown = true
	if c.p.daemon.stats().LateChecks == 0 {
		c.violated(pod, "drift-repaired", "its check is late, and the statistics do not show it")
	}
}

// tookWriter checks that an ordinary write has not gone ahead of a withdrawal. One
// whose last look began before the withdrawal was due had its turn already.
func (c *checker) tookWriter(f *flight) {
	if f.watch.withdrawal {
		f.pod.watch.withdrawalLateAt = 0
		return
	}
	turnBegan := f.number
	if f.Op == fsm.OpAnnotate {
		turnBegan = f.pod.watch.lastLookAt
	}
	for _, other := range c.backlog.withdrawals {
		w := &other.watch
		_, withdraw := c.obligations(other)
		idle := c.p.now < w.notBefore
		if withdraw <= c.p.now && idle && w.withdrawalLateSurely && w.withdrawalLateAt != 0 && w.withdrawalLateAt <= turnBegan {
			c.violated(other, "no-stale-claim", "its annotation is false, and a write for "+f.pod.name+" goes first")
		}
	}
}

// noteLook keeps the number of the first call in what may be a last look.
func (w *podWatch) noteLook(f *flight, several bool) {
	if f.Op == backend.OpInspect && !several {
		w.lastLookAt = f.number
	}
}
