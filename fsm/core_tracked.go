package fsm

import (
	"cmp"
	"slices"
	"time"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/clock"
	"github.com/podenroll/podenroll/fsm/internal/noticelimit"
	"github.com/podenroll/podenroll/fsm/internal/podstate"
	"github.com/podenroll/podenroll/fsm/internal/tape"
)

// tracked is a pod that a Core holds. A field that bears on a decision must also be in
// its snapshot.
type tracked struct {
	podstate.Pod
	uid  string
	name podName
	// details is only handed on to steps, and may be nil.
	details *backend.Details

	state State
	since time.Time // of state

	// Its calls whose results are not in. Each may be nil.
	backendCall, writeCall *inflightCall
	// session is that of its attempt, between two calls.
	session backend.Session
	// sessionDetails is what details was when the last session was opened.
	sessionDetails *backend.Details

	timer   clock.Entry[*tracked] // for its next attempt, check or write
	place   clock.Entry[*tracked] // in line for a worker or a writer
	history []change
	limiter *noticelimit.Limiter // nil until there is something to tell
	warned  warnings

	rosterIndex int
	onTape      tape.Bookmark // for the recorder alone
}

type podName struct{ namespace, name string }

func nameOfPod(pod *Pod) podName { return podName{pod.Namespace, pod.Name} }

// track begins to hold a pod of which nothing is known yet.
func (c *Core) track(uid string) *tracked {
	c.lastSerial++
	p := &tracked{uid: uid, since: c.now}
	if c.noAnnotation {
		p.Claim.Disuse()
	}
	if c.synced {
		p.Evidence.Witness()
	} else {
		p.Startup = podstate.Inherited()
	}
	p.timer = clock.Entry[*tracked]{Value: p, Rank: c.lastSerial}
	p.place = clock.Entry[*tracked]{Value: p, Rank: c.lastSerial}
	c.pods[uid] = p
	p.rosterIndex = len(c.roster)
	c.roster = append(c.roster, p)
	return p
}

// holds reports whether a pod that was tracked has not been forgotten since.
func (c *Core) holds(p *tracked) bool {
	return p.rosterIndex < len(c.roster) && c.roster[p.rosterIndex] == p
}

// forget is the inverse of track.
func (c *Core) forget(p *tracked) {
	if !c.holds(p) {
		return
	}
	delete(c.pods, p.uid)
	last := len(c.roster) - 1
	moved := c.roster[last]
	moved.rosterIndex = p.rosterIndex
	c.roster[p.rosterIndex] = moved
	c.roster[last] = nil
	c.roster = c.roster[:last]
}

// sortedPods returns the pods in the order in which they became known.
func (c *Core) sortedPods() []*tracked {
	return slices.SortedFunc(slices.Values(c.roster), func(a, b *tracked) int { return cmp.Compare(a.timer.Rank, b.timer.Rank) })
}

// checking reports whether the pod's backend calls are a check, not an attempt.
func (p *tracked) checking() bool { return p.state == Attached || p.state == Annotated }

// atGoal reports whether the pod's state is the last on its way.
func (p *tracked) atGoal() bool {
	return p.state == Annotated || p.state == Unmanaged || p.state == Attached && p.Presence.Objectless()
}

// busy reports whether the Core waits for a call of the pod.
func (p *tracked) busy() bool { return p.backendCall.awaited() || p.writeCall.awaited() }

// forgettable reports whether nothing more will be done for the pod, or heard of it.
//
// A pod that only a write has found gone is kept until its deletion is reported, or each
// late event would bring it back.
func (p *tracked) forgettable() bool {
	noMoreEvents := p.Presence.Deleted() || p.Claim.ObjectGone() && !p.Presence.EverListed()
	stillObserved := !p.Attempt.Idle() || !p.Timing.DueAt().IsZero()
	return p.state == Unmanaged && noMoreEvents && !stillObserved && p.backendCall == nil && p.writeCall == nil
}

// asTold returns the pod as its events have left it: with the last intent that was
// known, and the last IPs and path that were not empty.
func (p *tracked) asTold() (pod Pod) {
	p.tellAsTold(&pod)
	return pod
}

func (p *tracked) tellAsTold(pod *Pod) {
	shown := p.Leads.Shown()
	*pod = Pod{
		UID: p.uid, MirrorUID: p.Claim.MirrorUID(), Namespace: p.name.namespace, Name: p.name.name,
		IPs: shown.IPs, NetnsPath: shown.Path, Plan: p.Plan.Name(), Details: p.details,
		Intent: intentOf(p.Desire.Goal()), Finished: p.Desire.Finished(), Terminating: p.Presence.Terminating(),
		RuntimeOnly: p.Presence.Objectless(), Annotated: p.Claim.Annotated(), Version: p.Claim.Version(),
	}
}

func intentOf(goal podstate.Goal) Intent {
	switch goal {
	case podstate.GoalNone:
		return Unknown
	case podstate.GoalEnroll:
		return Wanted
	default:
		return Unwanted
	}
}

// goalOf returns the goal that an update gives a pod.
func goalOf(pod *Pod) podstate.Goal {
	switch {
	case pod.Finished:
		return podstate.GoalFinish
	case pod.Intent == Wanted:
		return podstate.GoalEnroll
	case pod.Intent == Unwanted:
		return podstate.GoalRemove
	}
	return podstate.GoalNone
}

func locationOf(pod *Pod) podstate.Location {
	return podstate.Location{IPs: pod.IPs, Path: pod.NetnsPath}
}

// census counts the pods in the states that decisions go by.
type census struct {
	managed int // those that are not Unmanaged
	checked int // those that are Attached or Annotated
}

func (c *census) add(p *tracked)    { c.count(p, 1) }
func (c *census) remove(p *tracked) { c.count(p, -1) }

func (c *census) count(p *tracked, by int) {
	if p.state != Unmanaged {
		c.managed += by
	}
	if p.checking() {
		c.checked += by
	}
}
