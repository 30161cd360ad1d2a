package kube

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podenroll/podenroll/clock"
	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/retry"
)

// conditions keeps each pod's readiness condition in step with its status.
//
// Events only wake it: every round compares all pods anew, so a dropped
// transition loses nothing. It writes one pod at a time, which leaves most of
// the client's rate limit to the annotations.
type conditions struct {
	config  Config
	writer  *writer
	source  *source
	machine *fsm.Machine
	wake    chan struct{}
	gates   map[types.UID]*gate
}

// gate is what has been done about one API object's condition. An empty status
// stands for no condition.
type gate struct {
	gone bool

	// written is what the last good write set, and version the object's after it.
	written corev1.ConditionStatus
	version uint64

	// attempts counts the writes of goal in close succession, good ones too, so
	// that a fight with another writer slows down as failures do.
	goal      corev1.ConditionStatus
	attempts  int
	retryAt   time.Time
	heldUntil time.Time // the server's retry-after, which outlasts a change of goal
	failing   bool
}

// conditionFor returns what a pod's condition should be, given what it is.
func conditionFor(s fsm.Status, current corev1.ConditionStatus) corev1.ConditionStatus {
	switch {
	case s.Pod.Intent == fsm.Unwanted:
		return ""
	case s.Pod.Intent == fsm.Unknown:
		return current
	case s.Protected, s.Presumed && current == corev1.ConditionTrue:
		return corev1.ConditionTrue
	case s.Err != nil, current == corev1.ConditionTrue:
		return corev1.ConditionFalse
	}
	return current // a new pod needs no write to be unready
}

func (c *conditions) poke() {
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

func (c *conditions) run(ctx context.Context) {
	clk := c.config.Machine.Clock
	for ctx.Err() == nil {
		pods, changed := c.source.list()
		now := clk.Now()
		pod, due := c.plan(pods, now)
		if !due.After(now) {
			c.write(ctx, pod)
		} else if timer := clock.TimerAt(clk, due); timer != nil {
			select {
			case <-timer.C():
			case <-changed:
			case <-c.wake:
			case <-ctx.Done():
			}
			timer.Stop()
		}
	}
}

// plan returns the pod to write now, or else the time of the next round. A pod
// that wrongly says true goes first; then the one whose retry is oldest.
func (c *conditions) plan(pods []*corev1.Pod, now time.Time) (next *corev1.Pod, due time.Time) {
	settings := c.config.Machine.Settings
	due = now.Add(settings.Verify)
	gates := make(map[types.UID]*gate, len(pods))
	var nextUrgent bool
	for _, pod := range pods {
		g := c.gates[pod.UID]
		if g == nil {
			g = &gate{}
		}
		gates[pod.UID] = g
		status, known := c.machine.Status(kubeletUID(pod))
		if !known || status.Deleted || g.gone {
			continue
		}
		current := conditionOf(pod, c.config.Condition)
		if versionOf(pod) < g.version {
			current = g.written // the cache has not seen our write yet
		}
		goal := conditionFor(status, current)
		if goal == current {
			continue
		}
		if goal != g.goal {
			g.goal, g.attempts, g.retryAt = goal, 0, g.heldUntil
		}
		urgent := current == corev1.ConditionTrue
		switch {
		case g.retryAt.After(now):
			if g.retryAt.Before(due) {
				due = g.retryAt
			}
		case next == nil, urgent && !nextUrgent, urgent == nextUrgent && g.retryAt.Before(gates[next.UID].retryAt):
			next, nextUrgent = pod, urgent
		}
	}
	if c.gates = gates; next != nil {
		return next, now
	}
	return nil, due
}

func (c *conditions) write(ctx context.Context, pod *corev1.Pod) {
	g, machine := c.gates[pod.UID], c.config.Machine
	policy := machine.Settings.Retry
	if !g.failing && machine.Clock.Since(g.retryAt) >= policy.Period {
		g.attempts = 0
	}
	g.attempts++
	version, err := c.set(ctx, pod, g.goal)
	now, wait := machine.Clock.Now(), policy.Wait(g.attempts)
	switch {
	case err == nil:
		g.written, g.version, g.failing = g.goal, version, false
	case errors.Is(err, fsm.ErrPodGone):
		g.gone = true
	case ctx.Err() == nil:
		// The daemon's own classifier may count on the machine's lock.
		class, after := Classify(err)
		if class == retry.Permanent {
			wait = policy.Period
		}
		g.heldUntil = now.Add(after)
		if !g.failing {
			machine.Logger.Warn("cannot write a pod's condition", "pod", identify(pod).String(), "error", err.Error())
		}
		g.failing = true
	}
	if g.retryAt = now.Add(policy.Spread(wait, rand.Float64())); g.retryAt.Before(g.heldUntil) {
		g.retryAt = g.heldUntil
	}
}

// set makes one request that gives the pod's condition a status, or removes it.
func (c *conditions) set(ctx context.Context, pod *corev1.Pod, status corev1.ConditionStatus) (version uint64, err error) {
	patch := conditionPatch{Type: c.config.Condition, Directive: "delete"}
	if status != "" {
		now := metav1.NewTime(c.config.Machine.Clock.Now())
		patch = conditionPatch{Type: c.config.Condition, Status: status, Reason: "ProgramsMissing", LastTransitionTime: &now}
		if status == corev1.ConditionTrue {
			patch.Reason = "ProgramsAttached"
		}
	}
	err = c.config.withTimeout(ctx, func(ctx context.Context) (err error) {
		version, err = c.writer.setCondition(ctx, identify(pod), patch)
		return err
	})
	return version, err
}
