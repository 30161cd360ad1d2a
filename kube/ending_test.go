package kube

import (
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/fake"
)

// The kubelet destroys a pod's sandbox before the API server says why.
func TestAnOrdinaryEndRaisesNoAlarm(t *testing.T) {
	for name, test := range map[string]struct {
		terminating bool
		silence     time.Duration // until the API says that the pod is gone
		alarm       bool
	}{
		"a deletion":                      {terminating: true, silence: time.Hour},
		"a job that completes":            {silence: 20 * time.Second},
		"a sandbox that is lost for good": {silence: time.Minute, alarm: true},
	} {
		t.Run(name, func(t *testing.T) {
			inCluster(t, func(c *cluster) {
				pod := c.addPod("on", "web")
				c.start("v1")
				if test.terminating {
					c.wantQuiet(func() { c.edit(pod, func(p *corev1.Pod) { p.DeletionTimestamp = ptr.To(metav1.Now()) }) })
				}
				c.must(c.kernel.DestroySandbox(kubeletUID(pod)))
				c.advance(test.silence)
				stats := c.enroller.Machine().Stats()
				if c.status(pod).Err == nil {
					c.Fatal("no check has missed the sandbox")
				}
				c.deletePod(pod)
				c.advance(time.Minute)
				events := c.events()
				if (len(events) == 1) != test.alarm || len(events) > 1 {
					c.Errorf("the Events are %+v", events)
				}
				if (stats.Unenforced > 0) != test.alarm || stats.FailingSince.IsZero() == test.alarm {
					c.Errorf("%d pods count as unenforced, failing since %v", stats.Unenforced, stats.FailingSince)
				}
			})
		})
	}
}

// Strict readiness must stop the roll-out of a version that finds no sandbox.
func TestASandboxThatWasNeverFoundCountsAsUnenforced(t *testing.T) {
	inCluster(t, func(c *cluster) {
		c.addPod("on", "web")
		c.kernel.Fail(fake.Fault{Op: backend.OpResolve, Err: backend.ErrNoSandbox})
		c.start("v1")
		if stats := c.enroller.Machine().Stats(); !stats.Ready || stats.Unenforced != 1 {
			c.Errorf("ready is %t, and %d pods count as unenforced", stats.Ready, stats.Unenforced)
		}
	})
}

func TestAFailingPodThatOptsOutHasNotRecovered(t *testing.T) {
	inCluster(t, func(c *cluster) {
		pod := c.addPod("on", "web")
		c.kernel.Fail(fake.Fault{Op: backend.OpXDPAttach, Err: syscall.EBUSY})
		c.start("v1")
		c.edit(pod, labelled(optOut))
		c.advance(time.Minute)
		c.wantClean(pod)
		if events := c.events(); len(events) != 1 || events[0].Reason != reasonFailed {
			c.Errorf("the Events are %+v, want the failure alone", events)
		}
	})
}
