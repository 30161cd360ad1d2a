package kube

import (
	"slices"
	"time"

	"k8s.io/client-go/util/workqueue"
	k8sclock "k8s.io/utils/clock"

	"github.com/podenroll/podenroll/clock"
)

// priority orders the pods whose condition is to be looked at. Lower goes first.
type priority int

const (
	// A condition that says true, if it is wrong, sends traffic to an unprotected pod.
	saysTrue priority = iota
	saysTrueAndFailing
	notTrue
	notTrueAndFailing
)

// byPriority is the order of a workqueue of kubelet UIDs: by priority, and within
// one by arrival. The workqueue calls it under its own lock.
type byPriority struct {
	priorityOf func(uid string) priority
	waiting    []queuedPod // in the order in which they leave
}

type queuedPod struct {
	uid      string
	priority priority
}

var _ workqueue.Queue[string] = (*byPriority)(nil)

func (q *byPriority) Len() int { return len(q.waiting) }

func (q *byPriority) Push(uid string) {
	pod := queuedPod{uid, q.priorityOf(uid)}
	at := len(q.waiting)
	for at > 0 && q.waiting[at-1].priority > pod.priority {
		at--
	}
	q.waiting = slices.Insert(q.waiting, at, pod)
}

// Touch is called for a pod that is added while it waits. It keeps its place
// unless its priority has changed.
func (q *byPriority) Touch(uid string) {
	at := slices.IndexFunc(q.waiting, func(pod queuedPod) bool { return pod.uid == uid })
	if at >= 0 && q.waiting[at].priority != q.priorityOf(uid) {
		q.waiting = slices.Delete(q.waiting, at, at+1)
		q.Push(uid)
	}
}

func (q *byPriority) Pop() string {
	uid := q.waiting[0].uid
	q.waiting = q.waiting[1:]
	return uid
}

// withoutTicker fits the machine's clock, which makes no tickers, to a delaying
// workqueue. That wants one only as a heartbeat beside its timer, and
// [conditions.resync] already is one.
type withoutTicker struct{ clock.Clock }

func (withoutTicker) NewTicker(time.Duration) k8sclock.Ticker { return silentTicker{} }

type silentTicker struct{}

func (silentTicker) C() <-chan time.Time { return nil }
func (silentTicker) Stop()               {}
