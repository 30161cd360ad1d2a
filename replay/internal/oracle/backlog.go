package oracle

import "time"

// This file keeps track of the pods that wait while the daemon cannot do all that is
// due. Busy workers put a deadline off, and do not end it: the pod must be served as
// soon as one is free, and before work that matters less.

// workerHeldFor is how long a backend call counts against the workers.
const workerHeldFor = 100 * time.Millisecond

// work is what a pod's next calls are for.
type work uint8

const (
	workOther work = iota // a teardown, a repair, or a retry that an ADD waits for
	workFirst             // the first attempt after a change of intent
	workCheck
	workRetry
	workKinds
)

// turn is a pod's place in the backlog.
type turn struct {
	work    work
	since   time.Duration // when its intent last changed
	overdue bool          // it is in the backlog for a call

	// withdrawalLateAt is the number of the first call after its withdrawal was found
	// to be late, or zero.
	withdrawalLateAt int
	// lackedOnlyAWriter tells that a worker was free then.
	lackedOnlyAWriter bool
}

func (t *turn) rejoin(work work, now time.Duration) {
	t.work = work
	t.since = now
	t.overdue = false
}

func (t *turn) clearLateWithdrawal() { t.withdrawalLateAt = 0 }

// backlog has the pods whose deadline has passed while no worker or writer was free.
// Some may have been served since.
type backlog struct {
	calls       [workKinds][]*pod // oldest first
	withdrawals []*pod
	nextReview  time.Duration

	// retriesInARow counts the calls of retries while a check was late, and
	// checksInARow those of checks while a retry was.
	retriesInARow, checksInARow int
	// latenessShown tells that a late check has been looked for in the statistics.
	latenessShown bool
}

func (b *backlog) empty() bool {
	for _, pods := range b.calls {
		if len(pods) > 0 {
			return false
		}
	}
	return len(b.withdrawals) == 0
}

func (b *backlog) addCall(p *pod) {
	if !p.turn.overdue {
		p.turn.overdue = true
		b.calls[p.turn.work] = append(b.calls[p.turn.work], p)
	}
}

func (b *backlog) addWithdrawal(p *pod, nextCall int, workerFree bool) {
	if p.turn.withdrawalLateAt == 0 {
		p.turn.withdrawalLateAt = nextCall
		p.turn.lackedOnlyAWriter = workerFree
		b.withdrawals = append(b.withdrawals, p)
	}
}

// countCall takes note of whose turn a backend call was.
func (b *backlog) countCall(work work) {
	switch work {
	case workFirst:
		b.checksInARow = 0 // it may be sharing the retries' turns
	case workCheck:
		b.checksInARow++
		b.retriesInARow = 0
	case workRetry:
		b.retriesInARow++
		b.checksInARow = 0
	default:
		b.retriesInARow = 0
		b.checksInARow = 0
	}
}

// pruneToLate drops served pods from the end of the list for one kind of work. It
// returns the pod that then ends it, which has been late for the shortest time, or nil.
func (b *backlog) pruneToLate(kind work, now time.Duration) *pod {
	for len(b.calls[kind]) > 0 {
		last := len(b.calls[kind]) - 1
		p := b.calls[kind][last]
		if call, _ := p.obligations(); p.turn.overdue && p.turn.work == kind && call <= now {
			return p
		}
		b.calls[kind] = b.calls[kind][:last]
	}
	return nil
}

// reviewBacklog looks at the late pods again, if there is a worker for them now.
func (o *Oracle) reviewBacklog(load load) {
	b := &o.backlog
	b.nextReview = load.nextFree
	if load.workers >= o.config.Settings.Workers {
		return
	}
	for work, pods := range b.calls {
		b.calls[work] = nil
		for _, p := range pods {
			if p.turn.overdue {
				o.deadlinePassed(p, load)
			}
		}
	}
	var still []*pod
	for _, p := range b.withdrawals {
		if _, withdraw := p.obligations(); withdraw <= o.now {
			o.deadlinePassed(p, load)
			still = append(still, p)
		} else {
			p.turn.clearLateWithdrawal()
		}
	}
	b.withdrawals = still
}

// load is what the calls in flight take up.
type load struct {
	workers, writers int
	// nonChecks is how many of those workers are not busy with a check.
	nonChecks int
	// hangingChecks counts the checks that no longer hold a worker.
	hangingChecks int
	// nextFree is when the next call stops holding a worker.
	nextFree time.Duration
}

func (o *Oracle) load() load {
	total := load{nextFree: never}
	for _, c := range o.inFlight {
		if !c.timedOut {
			total.add(c, o.now)
		}
	}
	return total
}

func (l *load) add(c *Call, now time.Duration) {
	if c.kind == callWrite {
		l.writers++
		return
	}
	if c.beforeWrite {
		l.writers++
	}
	switch freeAt := c.began + workerHeldFor; {
	case now < freeAt:
		l.workers++
		l.nextFree = min(l.nextFree, freeAt)
		if !c.check {
			l.nonChecks++
		}
	case c.check:
		l.hangingChecks++
	}
}
