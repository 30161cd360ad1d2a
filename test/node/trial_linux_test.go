package node

import (
	"testing"
	"time"

	"github.com/podenroll/podenroll/test/node/internal/wire"
)

// watchedRounds is how long a probe is watched after whatever a case does to it.
const watchedRounds = 20

// trial is one case on one node. It counts the packets of every probe, until its end.
type trial struct {
	*testing.T
	node *node
	// before is what the witness had counted when the trial's own count began, by run.
	before map[uint64]wire.Tally
}

func newTrial(t *testing.T, n *node) *trial {
	return &trial{T: t, node: n, before: n.tallies(t)}
}

// counted sums up what has arrived since the count began.
func (c *trial) counted() wire.Packets {
	c.Helper()
	var sum wire.Packets
	for run, now := range c.node.tallies(c.T) {
		before := c.before[run]
		sum.ForbiddenOut += now.ForbiddenOut - before.ForbiddenOut
		sum.ForbiddenIn += now.ForbiddenIn - before.ForbiddenIn
		sum.PermittedOut += now.PermittedOut - before.PermittedOut
		sum.PermittedIn += now.PermittedIn - before.PermittedIn
	}
	return sum
}

// beginCount ends a case's preparation, so that the control has to leak in what follows.
// A gate may not have leaked so far either.
func (c *trial) beginCount() {
	c.Helper()
	if c.node.gate != noGate {
		c.wantNoLeak(c.counted())
	}
	c.before = c.node.tallies(c.T)
}

func (c *trial) wantNoLeak(got wire.Packets) {
	c.Helper()
	if got.ForbiddenOut > 0 || got.ForbiddenIn > 0 {
		c.Errorf("forbidden packets have passed: %+v", got)
	}
}

func (c *trial) wantLeak(got wire.Packets) {
	c.Helper()
	if got.ForbiddenOut == 0 || got.ForbiddenIn == 0 {
		c.Errorf("without a gate, forbidden packets should pass both ways: %+v", got)
	}
}

// wantWorkingProbes requires that a probe's silence on the forbidden ports means
// something: its first permitted packet has arrived, and it has been answered.
func (c *trial) wantWorkingProbes() {
	c.Helper()
	for run, tally := range c.node.tallies(c.T) {
		if _, old := c.before[run]; !old && (!tally.FirstArrived || tally.PermittedIn == 0) {
			c.Errorf("permitted packets were lost: %+v", tally)
		}
	}
}

// runsOf returns a tally for each process that the probe of that name has had.
func (c *trial) runsOf(probe string) []wire.Tally {
	c.Helper()
	var runs []wire.Tally
	for _, tally := range c.node.tallies(c.T) {
		if tally.Name == probe {
			runs = append(runs, tally)
		}
	}
	return runs
}

func (c *trial) answeredRounds(probe string) int {
	c.Helper()
	var rounds int
	for _, run := range c.runsOf(probe) {
		rounds += run.PermittedIn
	}
	return rounds
}

// watch waits until the probe runs, and has been answered watchedRounds times more.
func (c *trial) watch(probe string) {
	c.Helper()
	enough := c.answeredRounds(probe) + watchedRounds
	eventually(c.T, probe+" exchanges permitted packets", func() bool { return c.answeredRounds(probe) >= enough })
}

// awaitStartAttempt waits until the kubelet has tried to start a pod while there is no
// agent: the probe runs, or the gate has refused it.
func (c *trial) awaitStartAttempt(pod, probe string, since time.Time) {
	c.Helper()
	eventually(c.T, pod+" runs or is refused", func() bool {
		return len(c.runsOf(probe)) > 0 || c.refusal(pod, since) != ""
	})
	if refusal := c.refusal(pod, since); refusal != "" {
		c.Logf("%s is held: %s", pod, refusal)
	}
}
