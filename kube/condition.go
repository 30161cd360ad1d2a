package kube

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/workqueue"

	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/internal/backoff"
	"github.com/podenroll/podenroll/retry"
)

// conditions keeps each pod's readiness condition in step with its status.
//
// An event only queues its pod, which is then compared anew. Every pod is also
// queued once in each verify interval, so a dropped transition loses nothing. One
// pod is written at a time, which leaves most of the client's rate limit to the
// annotations.
type conditions struct {
	config Config
	writer *writer
	status func(uid string) (fsm.Status, bool)
	queue  workqueue.TypedInterface[string] // of kubelet UIDs

	// The queue takes mu to order its pods, so it is never called with mu held.
	mu     sync.Mutex
	states map[string]*conditionState // by kubelet UID
}

func newConditions(config Config, writer *writer, status func(uid string) (fsm.Status, bool)) *conditions {
	c := &conditions{config: config, writer: writer, status: status, states: map[string]*conditionState{}}
	// Without a name the queue starts no goroutine, and adds nothing to the daemon's
	// workqueue metrics.
	c.queue = workqueue.NewTypedWithConfig(workqueue.TypedQueueConfig[string]{Queue: &byPriority{priorityOf: c.priorityOf}})
	return c
}

// setPod takes the pod that a kubelet UID stands for now, or nil if none does.
func (c *conditions) setPod(uid string, pod *corev1.Pod) {
	c.mu.Lock()
	switch s := c.states[uid]; {
	case pod == nil:
		delete(c.states, uid)
	case s == nil || s.pod.UID != pod.UID: // a static pod's mirror can be replaced
		c.states[uid] = &conditionState{pod: pod}
	default:
		s.pod = pod
	}
	c.mu.Unlock()
	c.enqueue(uid)
}

// enqueue has a pod's condition compared with its status.
func (c *conditions) enqueue(uid string) { c.queue.Add(uid) }

func (c *conditions) priorityOf(uid string) priority {
	c.mu.Lock()
	defer c.mu.Unlock()
	if s := c.states[uid]; s != nil {
		return s.priority(c.config.Condition)
	}
	return notTrue
}

// run works through the queue until ctx ends.
func (c *conditions) run(ctx context.Context) {
	queue := workqueue.NewTypedDelayingQueueWithConfig(workqueue.TypedDelayingQueueConfig[string]{
		Queue: c.queue, Clock: withoutTicker{c.config.Machine.Clock},
	})
	var resyncing wait.Group
	defer resyncing.Wait()
	resyncing.Start(func() {
		defer queue.ShutDown()
		c.resync(ctx)
	})
	for {
		uid, shutDown := queue.Get()
		if shutDown || ctx.Err() != nil {
			return
		}
		delay, again := c.reconcile(ctx, uid)
		if again {
			queue.AddAfter(uid, delay)
		}
		queue.Done(uid)
	}
}

// resync queues every pod once in each verify interval, until ctx ends.
func (c *conditions) resync(ctx context.Context) {
	c.config.everyVerify(ctx, func() {
		c.mu.Lock()
		uids := slices.Collect(maps.Keys(c.states))
		c.mu.Unlock()
		for _, uid := range uids {
			c.enqueue(uid)
		}
	})
}

// reconcile writes a pod's condition if it is wrong and its backoff has ended. It
// returns whether to look at the pod again without an event, and after how long.
func (c *conditions) reconcile(ctx context.Context, uid string) (delay time.Duration, again bool) {
	status, known := c.status(uid)
	if !known || status.Deleted {
		return 0, false
	}
	s, delay := c.plan(uid, status)
	if s == nil {
		return 0, false
	}
	if delay > 0 {
		return delay, true
	}
	c.write(ctx, s)
	return 0, true
}

// plan gives a pod's condition its goal, and returns its state with the rest of its
// backoff. It returns nil if there is nothing to write.
func (c *conditions) plan(uid string, status fsm.Status) (*conditionState, time.Duration) {
	now := c.config.Machine.Clock.Now()
	c.mu.Lock()
	defer c.mu.Unlock()
	s := c.states[uid]
	if s == nil || s.gone {
		return nil, 0
	}
	current := s.current(c.config.Condition)
	goal := conditionFor(status, current)
	if goal == current {
		return nil, 0
	}
	s.setGoal(goal)
	return s, s.retryAt.Sub(now)
}

// write makes one attempt at a condition's goal.
func (c *conditions) write(ctx context.Context, s *conditionState) {
	clk, policy := c.config.Machine.Clock, c.config.Machine.Settings.Retry
	c.mu.Lock()
	s.beginWrite(clk.Now(), policy)
	pod, goal, wasFailing := s.pod, s.goal, s.failing
	c.mu.Unlock()

	version, err := c.set(ctx, pod, goal)
	if ctx.Err() != nil {
		return
	}
	gone := errors.Is(err, fsm.ErrPodGone)
	if err != nil && !gone && !wasFailing {
		c.config.Machine.Logger.Warn("cannot write a pod's condition", "pod", identify(pod).String(), "error", err.Error())
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case err == nil:
		s.wrote(version, clk.Now(), policy, rand.Float64())
	case gone:
		s.gone = true
	default:
		// Not the daemon's own classifier, which may count on the machine's lock.
		class, after := Classify(err)
		s.failed(backoff.Failure{Permanent: class == retry.Permanent, RetryAfter: after}, clk.Now(), policy, rand.Float64())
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
