package kube

import (
	"context"
	"errors"
	"net/netip"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/fake"
	"github.com/podenroll/podenroll/fsm"
)

type addResult struct {
	enforced bool
	err      error
}

// cniAdd makes a sandbox for the pod "web", and starts an ADD with a minute's time.
func (c *cluster) cniAdd() <-chan addResult {
	ips := []netip.Addr{netip.MustParseAddr("10.1.1.1")}
	path, err := c.kernel.CreateSandbox("web-uid", ips, 1)
	c.must(err)
	result := make(chan addResult, 1)
	go func() {
		ctx, cancel := context.WithTimeout(c.Context(), time.Minute)
		defer cancel()
		enforced, err := c.enroller.Enroll(ctx, "web-uid", path, ips)
		result <- addResult{enforced, err}
	}()
	c.advance(0)
	return result
}

func TestEnrollWaitsForThePolicyAndThePrograms(t *testing.T) {
	inCluster(t, func(c *cluster) {
		c.start("v1")
		result := c.cniAdd()
		pod := newPod("new", "web") // without IPs: the kubelet waits for the ADD
		c.put(podsResource, pod)
		_, release := c.kernel.Hold(backend.OpTCAttach, "")
		c.setNamespace("new", optIn)
		if len(result) != 0 {
			c.Fatalf("it returned %+v before the last part", <-result)
		}
		release()
		if got := <-result; got != (addResult{enforced: true}) || !c.enforced(pod) {
			c.Fatalf("got %+v", got)
		}
		c.advance(time.Minute)
		c.wantEnrolled(pod)
	})
}

func TestEnrollLetsAnUnwantedPodThrough(t *testing.T) {
	for _, namespace := range []string{"plain", "on"} {
		inCluster(t, func(c *cluster) {
			c.start("v1")
			pod := newPod(namespace, "web")
			c.put(podsResource, pod)
			c.kernel.Fail(fake.Fault{Op: backend.OpTCAttach, Err: syscall.EBUSY})
			result := c.cniAdd()
			c.setNamespace(namespace, nil) // during the ADD, if it was wanted
			if got := <-result; got != (addResult{}) {
				c.Errorf("%s: got %+v", namespace, got)
			}
			c.advance(time.Minute)
			c.wantClean(pod)
		})
	}
}

func TestEnrollFails(t *testing.T) {
	inCluster(t, func(c *cluster) {
		c.start("v1")
		_, err := c.enroller.Enroll(c.Context(), "", "/netns", nil)
		wantError(c.T, err, "UID is empty")
		wantError(c.T, (<-c.cniAdd()).err, "has not told of the pod", "deadline exceeded")

		c.put(podsResource, newPod("on", "web"))
		c.kernel.Fail(fake.Fault{Op: backend.OpTCAttach, Err: syscall.EBUSY})
		if got := <-c.cniAdd(); got.enforced || !errors.Is(got.err, syscall.EBUSY) {
			c.Errorf("with a failing attach: %+v", got)
		}

		c.setNamespace("on", nil)
		c.must(c.stop())
		if got := <-c.cniAdd(); !errors.Is(got.err, fsm.ErrStopped) {
			c.Errorf("after Run: %+v", got)
		}
	})
}

func TestEnrollDoesNotOutliveItsDecision(t *testing.T) {
	inCluster(t, func(c *cluster) {
		// As if an opt-out came between the ADD's decision and its effect.
		var wantedOnce atomic.Bool
		c.config.Policy = func(*corev1.Pod, *corev1.Namespace) bool { return wantedOnce.Swap(false) }
		pod := newPod("plain", "web")
		c.put(podsResource, pod)
		c.start("v1")
		c.refusePatches(forbidden("patch", "pods")) // so that no echo puts it right
		wantedOnce.Store(true)
		if got := <-c.cniAdd(); got != (addResult{enforced: true}) {
			c.Fatalf("got %+v", got)
		}
		c.wantClean(pod)
	})
}

// A static pod starts whether or not it has a mirror.
func TestEnrollDoesNotTakeADeletionForAnOptOut(t *testing.T) {
	inCluster(t, func(c *cluster) {
		mirror := newPod("on", "static")
		annotated(corev1.MirrorPodAnnotationKey, "web-uid")(mirror)
		c.put(podsResource, mirror)
		c.start("v1")
		c.kernel.Fail(fake.Fault{Op: backend.OpTCAttach, Err: syscall.EBUSY})
		result := c.cniAdd()
		c.deletePod(mirror)
		if got := <-result; got.enforced || !errors.Is(got.err, fsm.ErrNotWanted) {
			c.Errorf("got %+v, want an error that fails the ADD", got)
		}
	})
}

// After a graceful shutdown of the node, the kubelet starts a static pod again
// before its mirror has left the phase Failed.
func TestEnrollEnforcesAStaticPodWhoseMirrorHasFailed(t *testing.T) {
	inCluster(t, func(c *cluster) {
		mirror := newPod("on", "static")
		annotated(corev1.MirrorPodAnnotationKey, "web-uid")(mirror)
		mirror.Status.Phase = corev1.PodFailed
		c.put(podsResource, mirror)
		c.start("v1")
		if got := <-c.cniAdd(); got != (addResult{enforced: true}) {
			c.Fatalf("got %+v", got)
		}
		c.advance(time.Minute)
		if !c.enforced(mirror) {
			c.Fatal("it has lost its programs")
		}
		c.edit(mirror, func(p *corev1.Pod) { p.Status.Phase = corev1.PodRunning })
		c.wantEnrolled(mirror)
	})
}

// A CNI result holds net.IPs, whose IPv4 addresses may have 16 bytes.
func TestEnrollTakesMappedAddresses(t *testing.T) {
	inCluster(t, func(c *cluster) {
		pod, ip := newPod("on", "web"), netip.MustParseAddr("10.1.1.1")
		c.put(podsResource, pod)
		c.start("v1")
		path, err := c.kernel.CreateSandbox("web-uid", []netip.Addr{ip}, 1)
		c.must(err)
		ctx, cancel := context.WithTimeout(c.Context(), time.Minute)
		defer cancel()
		_, err = c.enroller.Enroll(ctx, "web-uid", path, nil)
		wantError(c.T, err, "IPs is empty")
		_, err = c.enroller.Enroll(ctx, "web-uid", path, []netip.Addr{netip.AddrFrom16(ip.As16())})
		c.must(err)
		c.advance(time.Second)
		c.wantQuiet(func() {
			c.edit(pod, func(p *corev1.Pod) { p.Status.PodIPs = []corev1.PodIP{{IP: ip.String()}} })
		})
	})
}

func TestEnrollDoesNotWaitAfterUninstall(t *testing.T) {
	inCluster(t, func(c *cluster) {
		c.build("v1")
		c.must(c.enroller.Uninstall(c.Context()))
		if got := <-c.cniAdd(); !errors.Is(got.err, fsm.ErrStopped) {
			c.Errorf("got %+v", got)
		}
	})
}
