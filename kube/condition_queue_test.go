package kube

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	clienttesting "k8s.io/client-go/testing"

	"github.com/podenroll/podenroll/clock"
	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/internal/bubble"
)

// loop is the condition's loop alone, on a fake clock. The test plays the machine
// and the informer, so an event comes only when the test sends it.
type loop struct {
	*cluster
	conditions *conditions
	clock      *clock.Fake

	statusMu  sync.Mutex
	protected map[string]bool // by kubelet UID
	lookups   int
}

func inLoop(t *testing.T, test func(l *loop)) {
	t.Helper()
	inCluster(t, func(c *cluster) {
		l := &loop{cluster: c, clock: clock.NewFake(time.Now()), protected: map[string]bool{}}
		c.config.Condition, c.config.Machine.Clock = gateType, l.clock
		l.conditions = newConditions(c.config.withDefaults(), &writer{client: c.client}, l.statusOf)
		ctx, stop := context.WithCancel(context.Background())
		defer stop()
		go l.conditions.run(ctx)
		test(l)
	})
}

func (l *loop) statusOf(uid string) (fsm.Status, bool) {
	l.statusMu.Lock()
	defer l.statusMu.Unlock()
	l.lookups++
	protected, known := l.protected[uid]
	return fsm.Status{Pod: fsm.Pod{UID: uid, Intent: fsm.Wanted}, Protected: protected}, known
}

func (l *loop) lookupCount() int {
	l.statusMu.Lock()
	defer l.statusMu.Unlock()
	return l.lookups
}

// setProtected changes a pod's status, and sends no event.
func (l *loop) setProtected(pod *corev1.Pod, protected bool) {
	l.statusMu.Lock()
	defer l.statusMu.Unlock()
	l.protected[kubeletUID(pod)] = protected
}

// report changes a pod's status, and sends an event.
func (l *loop) report(pod *corev1.Pod, protected bool) {
	l.setProtected(pod, protected)
	l.conditions.setPod(kubeletUID(pod), pod)
	bubble.Wait()
}

func (l *loop) addProtected(name string) *corev1.Pod {
	pod := l.addPod("on", name)
	l.report(pod, true)
	return pod
}

func (l *loop) step(d time.Duration) {
	l.clock.Advance(d)
	bubble.Wait()
}

func (l *loop) wantCondition(pod *corev1.Pod, want corev1.ConditionStatus) {
	l.Helper()
	if got := conditionOf(l.get(pod), gateType); got != want {
		l.Fatalf("%s: the condition is %q, want %q", pod.Name, got, want)
	}
}

func (l *loop) patchedPods() (names []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, patch := range l.patches {
		names = append(names, patch.GetName())
	}
	return names
}

func TestConditionEventLooksAtOnePod(t *testing.T) {
	inLoop(t, func(l *loop) {
		pod := l.addProtected("web")
		for i := range 50 {
			l.addProtected(fmt.Sprint("other-", i))
		}
		before := l.lookupCount()
		l.report(pod, true)
		if got := l.lookupCount() - before; got != 1 {
			l.Errorf("one event took %d lookups of a status", got)
		}
	})
}

func TestConditionCatchesUpWithADroppedTransition(t *testing.T) {
	inLoop(t, func(l *loop) {
		pod := l.addProtected("web")
		for _, want := range []corev1.ConditionStatus{corev1.ConditionFalse, corev1.ConditionTrue} {
			l.wantQuiet(func() {
				l.setProtected(pod, want == corev1.ConditionTrue)
				l.step(fsm.DefaultSettings().Verify - time.Millisecond)
			})
			l.step(time.Millisecond)
			l.wantCondition(pod, want)
		}
	})
}

func TestConditionThatWronglySaysTrueGoesFirst(t *testing.T) {
	inLoop(t, func(l *loop) {
		exposed := l.addProtected("exposed")
		l.refusePatches(apierrors.NewServiceUnavailable(""))
		l.addProtected("failing")
		l.refusePatches(nil)

		release := make(chan struct{})
		l.client.PrependReactor("patch", "pods", func(clienttesting.Action) (bool, runtime.Object, error) {
			<-release
			return false, nil, nil
		})
		before := l.patchCount()
		l.addProtected("slow")
		l.step(time.Second) // the retry is due
		l.addProtected("new-1")
		l.addProtected("new-2")
		l.report(exposed, false)
		close(release)
		bubble.Wait()
		if got, want := l.patchedPods()[before:], []string{"slow", "exposed", "new-1", "new-2", "failing"}; !slices.Equal(got, want) {
			l.Errorf("written in the order %v, want %v", got, want)
		}
	})
}

func TestConditionRetryAfterOutlastsANewGoal(t *testing.T) {
	inLoop(t, func(l *loop) {
		pod := l.addProtected("web")
		l.refusePatches(apierrors.NewTooManyRequests("", 3))
		l.report(pod, false)
		l.refusePatches(nil)
		l.wantQuiet(func() {
			l.edit(pod, dropCondition)
			l.report(l.get(pod), true)
			l.advance(time.Hour) // not the machine's clock
			l.step(3*time.Second - time.Millisecond)
		})
		l.step(time.Millisecond)
		l.wantCondition(pod, corev1.ConditionTrue)
	})
}

func TestConditionOfANewMirrorStartsAfresh(t *testing.T) {
	inLoop(t, func(l *loop) {
		mirror := annotated(corev1.MirrorPodAnnotationKey, "static")
		first := l.addPod("on", "etcd", mirror)
		l.deletePod(first)
		l.report(first, true) // the write finds it gone

		second := first.DeepCopy()
		second.UID = "second"
		l.put(podsResource, second)
		l.report(second, true)
		l.wantCondition(second, corev1.ConditionTrue)

		l.conditions.setPod("static", nil)
		bubble.Wait()
		if left := slices.Collect(maps.Keys(l.conditions.states)); len(left) > 0 {
			l.Errorf("%v is remembered after its deletion", left)
		}
	})
}

func TestAWaitingPodMovesOnlyWhenItsPriorityChanges(t *testing.T) {
	priorities := map[string]priority{"a": notTrue, "b": notTrue, "c": notTrue}
	q := &byPriority{priorityOf: func(uid string) priority { return priorities[uid] }}
	for _, uid := range []string{"a", "b", "c"} {
		q.Push(uid)
	}
	priorities["c"] = saysTrue
	q.Touch("c")
	q.Touch("a")
	var got []string
	for q.Len() > 0 {
		got = append(got, q.Pop())
	}
	if want := []string{"c", "a", "b"}; !slices.Equal(got, want) {
		t.Errorf("the order is %v, want %v", got, want)
	}
}
