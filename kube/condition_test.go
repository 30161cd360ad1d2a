package kube

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	clienttesting "k8s.io/client-go/testing"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/fake"
	"github.com/podenroll/podenroll/fsm"
)

func (c *cluster) wantCondition(pod *corev1.Pod, want corev1.ConditionStatus) {
	c.Helper()
	current := c.get(pod)
	if got := conditionOf(current, gateType); got != want {
		c.Fatalf("%s: the condition is %q, want %q; status %+v", pod.Name, got, want, c.status(pod))
	}
	if conditionOf(current, corev1.PodReady) == "" {
		c.Fatalf("%s: the kubelet's condition is gone", pod.Name)
	}
}

func (c *cluster) conditionPatches() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(slices.DeleteFunc(slices.Clone(c.patches), func(p clienttesting.PatchAction) bool {
		return p.GetPatchType() != types.StrategicMergePatchType
	}))
}

func dropCondition(pod *corev1.Pod) {
	pod.Status.Conditions = slices.DeleteFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == gateType })
}

func TestConditionFollowsThePrograms(t *testing.T) {
	inCluster(t, func(c *cluster) {
		transitions := 0
		c.config.Condition, c.config.Machine.OnTransition = gateType, func(fsm.Transition) { transitions++ }
		pod, out := c.addPod("on", "web"), c.addPod("plain", "out")
		reached, release := c.kernel.Hold(backend.OpTCAttach, "")
		c.start("v1")
		select {
		case <-reached:
		default:
			c.Fatal("the attempt has not come to its last part")
		}
		c.wantCondition(pod, "")
		release()
		c.advance(0)
		c.wantCondition(pod, corev1.ConditionTrue)

		c.kernel.Fail(fake.Fault{Op: backend.OpXDPAttach, Err: syscall.EBUSY})
		c.must(c.kernel.Tamper(kubeletUID(pod), backend.XDP))
		c.advance(11 * time.Second)
		c.wantCondition(pod, corev1.ConditionFalse)
		c.advance(time.Hour)
		c.kernel.Heal()
		c.advance(11 * time.Second)
		c.wantCondition(pod, corev1.ConditionTrue)

		c.edit(pod, labelled(optOut))
		c.wantCondition(pod, "")
		c.wantCondition(out, "")
		if got := c.conditionPatches(); got != 4 || transitions == 0 {
			c.Errorf("%d patches of the condition, want 4; the daemon's own OnTransition saw %d", got, transitions)
		}
	})
}

func TestConditionSurvivesAFailedUpgrade(t *testing.T) {
	for _, op := range []backend.Op{backend.OpResolve, backend.OpInspect, backend.OpControlSet, backend.OpXDPAttach, backend.OpTCAttach} {
		t.Run(string(op), func(t *testing.T) {
			inCluster(t, func(c *cluster) {
				c.config.Condition = gateType
				pod := c.addPod("on", "web")
				c.start("v1")
				c.must(c.stop())
				// As for a version that brings a control map of its own.
				c.must(c.kernel.Tamper(kubeletUID(pod), backend.Control))
				c.kernel.Fail(fake.Fault{Op: op, Err: syscall.EINVAL})
				c.start("v2")
				c.advance(time.Hour)
				if _, marked := c.get(pod).Annotations[markKey]; marked || c.status(pod).Op != op {
					c.Fatalf("marked is %v, with the status %+v", marked, c.status(pod))
				}
				c.kernel.Heal()
				c.advance(11 * time.Second)
				c.wantEnrolled(pod)
				c.wantCondition(pod, corev1.ConditionTrue)
				if got := c.conditionPatches(); got != 1 {
					c.Errorf("%d patches of the condition, want only the first", got)
				}
			})
		})
	}
}

func TestConditionIsFalseForAnUnprotectedSandbox(t *testing.T) {
	for name, change := range map[string]func(c *cluster, pod *corev1.Pod){
		"after a reboot": func(c *cluster, pod *corev1.Pod) {
			c.must(c.stop())
			c.must(c.kernel.Reboot())
			_, err := c.kernel.CreateSandbox(kubeletUID(pod), identify(pod).IPs, 1)
			c.must(err)
			c.kernel.Fail(fake.Fault{Op: backend.OpTCAttach, Err: syscall.EIO})
			c.start("v1")
		},
		"after a reboot, with lookups that fail": func(c *cluster, _ *corev1.Pod) {
			c.must(c.stop())
			c.must(c.kernel.Reboot())
			c.kernel.Fail(fake.Fault{Op: backend.OpResolve, Err: syscall.EACCES})
			_, release := c.kernel.Hold(backend.OpList, "") // so that no transition follows it
			c.start("v1")
			release()
			c.advance(0)
		},
		"its IP has gone to another pod": func(c *cluster, pod *corev1.Pod) {
			c.must(c.kernel.DestroySandbox(kubeletUID(pod)))
			c.lastIP = c.lastIP.Prev()
			c.addPod("on", "heir")
			c.advance(11 * time.Second)
		},
		"seen, and then lost": func(c *cluster, _ *corev1.Pod) {
			c.kernel.Fail(fake.Fault{Op: backend.OpResolve, Err: backend.ErrNoSandbox})
			c.kernel.Fail(fake.Fault{Op: backend.OpInspect, Err: backend.ErrNoSandbox})
			c.advance(11 * time.Second)
		},
		"new since an upgrade that can inspect nothing": func(c *cluster, pod *corev1.Pod) {
			c.must(c.stop())
			c.kernel.Fail(fake.Fault{Op: backend.OpResolve, Err: syscall.EACCES})
			c.start("v2")
			c.edit(pod, func(p *corev1.Pod) { p.Status.PodIPs = []corev1.PodIP{{IP: "10.9.9.9"}} })
		},
		"new, and not inspected": func(c *cluster, pod *corev1.Pod) {
			_, err := c.kernel.CreateSandbox(kubeletUID(pod), []netip.Addr{netip.MustParseAddr("10.9.9.9")}, 1)
			c.must(err)
			c.kernel.Fail(fake.Fault{Op: backend.OpInspect, Err: syscall.EIO})
			c.edit(pod, func(p *corev1.Pod) { p.Status.PodIPs = []corev1.PodIP{{IP: "10.9.9.9"}} })
		},
	} {
		t.Run(name, func(t *testing.T) {
			inCluster(t, func(c *cluster) {
				c.config.Condition = gateType
				pod := c.addPod("on", "web")
				c.start("v1")
				change(c, pod)
				c.wantCondition(pod, corev1.ConditionFalse)
			})
		})
	}
}

// A new version that has lost its view of the host's processes finds no sandbox,
// while the old programs run on.
func TestConditionSurvivesAnUpgradeThatFindsNoSandbox(t *testing.T) {
	inCluster(t, func(c *cluster) {
		c.config.Condition = gateType
		pod, moved := c.addPod("on", "web"), c.addPod("on", "moved")
		c.start("v1")
		c.must(c.stop())
		c.kernel.Fail(fake.Fault{Op: backend.OpResolve, Err: backend.ErrNoSandbox})
		c.start("v2")
		c.advance(time.Hour)
		c.wantCondition(pod, corev1.ConditionTrue)

		// No earlier version has seen these sandboxes.
		c.edit(moved, func(p *corev1.Pod) { p.Status.PodIPs = []corev1.PodIP{{IP: "10.9.9.9"}} })
		c.wantCondition(moved, corev1.ConditionFalse)
		c.wantCondition(c.addPod("on", "new"), corev1.ConditionFalse)
	})
}

func TestConditionWritesAreRetriedAtAPace(t *testing.T) {
	for _, test := range []struct {
		err      error
		min, max int // attempts in a minute
	}{
		{forbidden("patch", "pods/status"), 6, 7},
		{apierrors.NewServiceUnavailable(""), 11, 13},
		{apierrors.NewTooManyRequests("", 25), 3, 3},
	} {
		inCluster(t, func(c *cluster) {
			c.config.Condition = gateType
			pod := c.addPod("on", "web")
			c.refusePatches(test.err)
			c.start("v1")
			for i := range 20 * 60 {
				c.edit(pod, func(p *corev1.Pod) { p.Status.Message = fmt.Sprint(i) })
				c.advance(time.Second / 20)
			}
			if got := c.conditionPatches(); got < test.min || got > test.max {
				c.Errorf("%v: %d attempts, want %d to %d", test.err, got, test.min, test.max)
			}
			if got := strings.Count(c.log.String(), "cannot write a pod's condition"); got != 1 {
				c.Errorf("%v: logged %d times", test.err, got)
			}
			c.refusePatches(nil)
			c.advance(25 * time.Second)
			c.wantCondition(pod, corev1.ConditionTrue)
		})
	}
}

func TestConditionIsRestoredButNotFoughtOver(t *testing.T) {
	inCluster(t, func(c *cluster) {
		c.config.Condition = gateType
		pod := c.addPod("on", "web")
		c.start("v1")
		c.advance(time.Minute)
		c.wantQuiet(func() { handler(c.enroller.source.setPod).OnAdd(pod, false) }) // from before the write
		c.edit(pod, dropCondition)
		c.wantCondition(pod, corev1.ConditionTrue)
		for range 20 * 60 {
			c.edit(pod, dropCondition)
			c.advance(time.Second / 20)
		}
		if got := c.conditionPatches(); got > 15 {
			c.Errorf("%d patches in a minute's fight", got)
		}
		c.advance(11 * time.Second)
		c.wantCondition(pod, corev1.ConditionTrue)
	})
}

func TestConditionOfAGonePodIsNotRetried(t *testing.T) {
	inCluster(t, func(c *cluster) {
		c.config.Condition = gateType
		c.addPod("on", "web", annotated(markKey, "yes"))
		c.refusePatches(apierrors.NewNotFound(podsResource.GroupResource(), "web"))
		c.start("v1")
		c.advance(time.Hour)
		if got := c.patchCount(); got != 1 {
			c.Errorf("%d patches", got)
		}
	})
}
