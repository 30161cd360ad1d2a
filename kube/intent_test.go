package kube

import (
	"strconv"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/fake"
	"github.com/podenroll/podenroll/fsm"
)

func TestNamespaceLabelReevaluatesItsPods(t *testing.T) {
	inCluster(t, func(c *cluster) {
		a, b := c.addPod("plain", "a"), c.addPod("plain", "b")
		out, in := c.addPod("plain", "out", labelled(optOut)), c.addPod("plain", "in", labelled(optIn))
		c.start("v1")
		c.wantClean(a, b, out)
		c.wantEnrolled(in)

		c.setNamespace("plain", optIn)
		c.wantEnrolled(a, b, in)
		c.edit(b, labelled(optOut))
		c.wantClean(b)

		c.setNamespace("plain", nil)
		c.wantClean(a, b, out)
		c.wantEnrolled(in)
		if got := c.get(out).ResourceVersion; got != out.ResourceVersion {
			c.Errorf("the opted-out pod went from version %s to %s", out.ResourceVersion, got)
		}
	})
}

func TestUnknownNamespaceIsNoOptOut(t *testing.T) {
	inCluster(t, func(c *cluster) {
		pod := c.addPod("on", "web")
		c.start("v1")
		c.must(c.client.CoreV1().Namespaces().Delete(c.Context(), "on", metav1.DeleteOptions{}))
		c.advance(0)
		c.wantQuiet(func() { c.advance(time.Minute) })
		c.wantEnrolled(pod)

		c.must(c.stop())
		c.wantQuiet(func() { c.start("v1"); c.advance(time.Minute) })
		c.wantEnrolled(pod)
		if got := c.status(pod).Pod.Intent; got != fsm.Unknown {
			c.Errorf("the intent is %v, want unknown", got)
		}
		c.setNamespace("on", nil)
		c.wantClean(pod)
	})
}

func TestPodsOfOtherNodesAreIgnored(t *testing.T) {
	inCluster(t, func(c *cluster) {
		c.start("v1")
		far := c.addPod("on", "far", func(p *corev1.Pod) { p.Spec.NodeName = "node-2" })
		late := c.addPod("on", "late", func(p *corev1.Pod) { p.Spec.NodeName = "" })
		if got := c.enroller.Machine().Statuses(); len(got) != 0 {
			c.Fatalf("the machine knows %+v", got)
		}
		c.edit(late, func(p *corev1.Pod) { p.Spec.NodeName = thisNode })
		c.wantEnrolled(late)
		c.wantClean(far)
	})
}

func TestEnforcedFromSandboxToTermination(t *testing.T) {
	inCluster(t, func(c *cluster) {
		c.start("v1")
		var ips []corev1.PodIP
		var pod *corev1.Pod
		c.wantQuiet(func() {
			pod = c.addPod("on", "web", func(p *corev1.Pod) { ips, p.Status.PodIPs = p.Status.PodIPs, nil })
		})
		if s := c.status(pod); s.State != fsm.Pending || s.Err != nil {
			c.Fatalf("without a sandbox: %+v, want Pending", s)
		}
		c.edit(pod, func(p *corev1.Pod) { p.Status.PodIPs = ips })
		c.wantEnrolled(pod) // still in the phase Pending, and not ready

		c.wantQuiet(func() {
			c.edit(pod, func(p *corev1.Pod) { p.DeletionTimestamp = ptr.To(metav1.Now()) })
		})
		c.advance(time.Minute)
		c.wantEnrolled(pod)

		c.deletePod(pod)
		c.advance(time.Minute)
		if !c.enforced(pod) {
			c.Fatal("a deleted pod lost its programs while its sandbox runs")
		}
		c.must(c.kernel.DestroySandbox(kubeletUID(pod)))
		c.advance(10 * time.Second)
		if !c.truth(pod).Clean {
			c.Fatalf("left over: %+v", c.truth(pod))
		}
	})
}

func TestStatusBrieflyWithoutIPs(t *testing.T) {
	inCluster(t, func(c *cluster) {
		pod := c.addPod("on", "web")
		c.start("v1")
		c.wantQuiet(func() { c.edit(pod, func(p *corev1.Pod) { p.Status.PodIPs = nil }) })
		c.advance(time.Minute)
		c.wantEnrolled(pod)
		c.wantQuiet(func() { c.edit(pod, func(p *corev1.Pod) { p.Status.PodIPs = pod.Status.PodIPs }) })
	})
}

func TestFinishedPodsAreReleased(t *testing.T) {
	for _, phase := range []corev1.PodPhase{corev1.PodSucceeded, corev1.PodFailed} {
		inCluster(t, func(c *cluster) {
			pod := c.addPod("on", "job")
			c.start("v1")
			c.wantEnrolled(pod)
			c.edit(pod, func(p *corev1.Pod) { p.Status.Phase = phase })
			c.advance(time.Minute)
			if !c.enforced(pod) {
				c.Errorf("%s: it has lost its programs, and its sandbox still runs", phase)
			}
			c.must(c.kernel.DestroySandbox(kubeletUID(pod)))
			c.advance(11 * time.Second)
			c.wantClean(pod)
			if s := c.status(pod); !s.Pod.Finished || len(s.Pod.IPs) != 0 {
				c.Errorf("%s: the machine has %+v, want it finished and without IPs", phase, s.Pod)
			}
		})
	}
}

func TestHostNetworkPodsAreNeverWanted(t *testing.T) {
	inCluster(t, func(c *cluster) {
		c.config.Policy = func(*corev1.Pod, *corev1.Namespace) bool { return true }
		pod := c.addPod("on", "proxy", annotated(markKey, "yes"), func(p *corev1.Pod) { p.Spec.HostNetwork = true })
		c.start("v1")
		c.wantClean(pod)
		if s := c.status(pod); s.Pod.Intent != fsm.Unwanted || len(s.Pod.IPs) != 0 {
			c.Errorf("the machine has %+v, want it unwanted and without the node's IPs", s.Pod)
		}
	})
}

func TestReplacementInOneUpdate(t *testing.T) {
	inCluster(t, func(c *cluster) {
		old := c.addPod("on", "web")
		c.start("v1")
		c.must(c.kernel.DestroySandbox(kubeletUID(old)))
		successor := c.addPod("on", "web", func(p *corev1.Pod) { p.UID = "second" })
		c.wantEnrolled(successor)
		if _, known := c.enroller.Machine().Status(kubeletUID(old)); known || !c.truth(old).Clean {
			c.Errorf("the predecessor: known is %v, and the kernel has %+v", known, c.truth(old))
		}
	})
}

func TestTombstones(t *testing.T) {
	stale := newPod("on", "web")
	stale.UID = "an-earlier-one"
	for _, last := range []*corev1.Pod{nil, stale} {
		inCluster(t, func(c *cluster) {
			pod := c.addPod("on", "web")
			c.start("v1")
			c.must(c.kernel.DestroySandbox(kubeletUID(pod)))
			handler(c.enroller.source.setPod).OnDelete(cache.DeletedFinalStateUnknown{Key: "on/web", Obj: last})
			c.advance(0)
			if !c.truth(pod).Clean {
				c.Errorf("left over: %+v", c.truth(pod))
			}
		})
	}
}

const staticUID = "0123456789abcdef0123456789abcdef"

func TestStaticPodOutlivesItsMirror(t *testing.T) {
	for _, deleteFirst := range []bool{true, false} {
		inCluster(t, func(c *cluster) {
			mirror := c.addPod("on", "static", annotated(corev1.MirrorPodAnnotationKey, staticUID))
			c.start("v1")
			c.wantEnrolled(mirror)
			if got := c.status(mirror).Pod; got.UID != staticUID || got.MirrorUID != "static-uid" {
				c.Fatalf("the machine has %+v", got)
			}
			// Any detach would now show as a failure.
			for _, part := range []backend.Part{backend.Control, backend.XDP, backend.TC} {
				c.kernel.Fail(fake.Fault{Op: part.DetachOp(), Err: syscall.EIO, Applied: true})
			}
			if deleteFirst {
				c.deletePod(mirror)
				c.advance(time.Minute)
			}
			next := newPod("on", "static") // the kubelet makes it without a status
			next.UID, next.Annotations = "second-mirror", map[string]string{corev1.MirrorPodAnnotationKey: staticUID}
			c.put(podsResource, next)
			c.wantEnrolled(next)
			if failures := c.enroller.Machine().Stats().Retries; len(failures) != 0 {
				c.Errorf("failures: %v", failures)
			}
		})
	}
}

func TestFalseMirrorCannotOptAnotherPodOut(t *testing.T) {
	inCluster(t, func(c *cluster) {
		victims := []*corev1.Pod{c.addPod("on", "web"), c.addPod("on", "static", annotated(corev1.MirrorPodAnnotationKey, staticUID))}
		c.start("v1")
		c.advance(time.Second)
		var fakes []*corev1.Pod
		c.wantQuiet(func() {
			for _, victim := range victims {
				pod := newPod("a-first", "not-"+victim.Name)
				pod.Spec.HostNetwork, pod.Annotations = true, map[string]string{corev1.MirrorPodAnnotationKey: kubeletUID(victim)}
				c.put(podsResource, pod)
				fakes = append(fakes, pod)
			}
		})
		c.must(c.stop())
		patches := c.patchCount()
		c.start("v1")
		c.wantQuiet(func() { c.deletePod(fakes[0]); c.deletePod(fakes[1]) })
		c.wantEnrolled(victims...)
		if got := c.patchCount() - patches; got != 0 {
			c.Errorf("%d patches after the restart", got)
		}
	})
}

func TestNoiseCausesNoCall(t *testing.T) {
	inCluster(t, func(c *cluster) {
		pod := c.addPod("on", "web")
		c.start("v1")
		if got := c.patchCount(); got != 1 {
			c.Fatalf("%d patches, want 1: the echo must cause none", got)
		}
		echo := c.get(pod)
		c.edit(pod, labelled(optOut))
		c.edit(pod, labelled(nil))
		events := handler(c.enroller.source.setPod)
		c.wantQuiet(func() {
			for i := range 50 {
				c.edit(pod, func(p *corev1.Pod) { p.Status.Message, p.Status.Phase = strconv.Itoa(i), corev1.PodRunning })
				c.setNamespace("on", map[string]string{modeKey: "on", "other": strconv.Itoa(i)})
			}
			events.OnUpdate(c.get(pod), c.get(pod)) // a resync
			events.OnUpdate(pod, echo)              // a late echo
			events.OnUpdate(pod, pod)               // from before the first patch
		})
		c.wantEnrolled(pod)
	})
}

func TestNoiseDoesNotTouchBackoff(t *testing.T) {
	inCluster(t, func(c *cluster) {
		pod := c.addPod("on", "web", annotated(markKey, "yes"))
		c.kernel.Fail(fake.Fault{Op: backend.OpTCAttach, Err: syscall.EBUSY})
		c.start("v1") // which withdraws the annotation
		c.advance(30 * time.Second)
		before, events := c.status(pod), handler(c.enroller.source.setPod)
		c.wantQuiet(func() {
			for i := range 50 {
				c.edit(pod, func(p *corev1.Pod) { p.Status.Message = strconv.Itoa(i) })
				c.setNamespace("on", optIn)
			}
			events.OnUpdate(pod, pod) // still annotated, and stale
		})
		after := c.status(pod)
		if before.Failures < 7 || after.Failures != before.Failures || !after.NextRetry.Equal(before.NextRetry) {
			c.Errorf("went from %d failures and a retry at %v to %d and %v", before.Failures, before.NextRetry, after.Failures, after.NextRetry)
		}
	})
}

func TestRestartWritesNothing(t *testing.T) {
	inCluster(t, func(c *cluster) {
		c.config.Condition = gateType
		in, out := c.addPod("on", "in"), c.addPod("plain", "out")
		c.start("v1")
		c.must(c.stop())
		patches := c.patchCount()
		c.start("v2")
		c.advance(time.Hour)
		c.wantEnrolled(in)
		c.wantClean(out)
		if got := c.patchCount() - patches; got != 0 {
			c.Errorf("%d patches", got)
		}
	})
}

func TestAnotherValueUnderOurKey(t *testing.T) {
	inCluster(t, func(c *cluster) {
		in, out := c.addPod("on", "in", annotated(markKey, "old")), c.addPod("plain", "out", annotated(markKey, ""), annotated("theirs", "kept"))
		c.start("v1")
		c.wantEnrolled(in)
		c.wantClean(out)
		if got := c.get(out).Annotations["theirs"]; got != "kept" {
			c.Errorf("someone else's annotation is now %q", got)
		}
	})
}
