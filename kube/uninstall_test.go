package kube

import (
	"context"
	"fmt"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/fake"
)

func TestUninstallRemovesEverything(t *testing.T) {
	for _, sameProcess := range []bool{true, false} {
		inCluster(t, func(c *cluster) {
			c.config.Condition = gateType
			pod, deleted, out := c.addPod("on", "web"), c.addPod("on", "deleted"), c.addPod("plain", "out")
			c.start("v1")
			c.must(c.stop())
			c.deletePod(deleted)
			unseen := c.addPod("on", "unseen", annotated(markKey, "old"))
			if !sameProcess {
				c.build("v2")
			}
			c.must(c.enroller.Uninstall(c.Context()))
			c.wantClean(pod, unseen, out)
			c.wantCondition(pod, "")
			if !c.truth(deleted).Clean || c.get(out).ResourceVersion != out.ResourceVersion {
				c.Errorf("the deleted pod has %+v, and the untouched one version %s", c.truth(deleted), c.get(out).ResourceVersion)
			}
		})
	}
}

func TestUninstallSaysWhatIsLeftAndGoesOn(t *testing.T) {
	inCluster(t, func(c *cluster) {
		c.config.Condition = gateType
		pod := c.addPod("on", "web")
		c.start("v1")
		c.must(c.stop())
		uninstall := func() error {
			ctx, cancel := context.WithTimeout(c.Context(), time.Minute)
			defer cancel()
			return c.enroller.Uninstall(ctx)
		}

		c.refusePatches(forbidden("patch", "pods/status"))
		wantError(c.T, uninstall(), `remove the condition of "on/web"`, "403 Forbidden")
		c.wantCondition(pod, corev1.ConditionTrue)
		c.wantEnrolled(pod)

		c.refusePatches(nil)
		c.kernel.Fail(fake.Fault{Op: backend.OpXDPDetach, Err: syscall.EIO})
		wantError(c.T, uninstall(), `"on/web"`, "xdp.detach")

		c.kernel.Heal()
		c.must(uninstall())
		c.wantClean(pod)
	})
}

// An earlier daemon's programs have no marker, and its policy may have differed.
func TestUninstallLooksIntoPodsWithoutAMarker(t *testing.T) {
	inCluster(t, func(c *cluster) {
		c.addPod("plain", "out")
		c.build("v1")
		c.must(c.enroller.Uninstall(c.Context()))
		if calls, patches := c.calls.Load(), c.patchCount(); calls != 2 || patches != 0 {
			c.Errorf("%d backend calls and %d patches, want a lookup and an inspection", calls, patches)
		}
	})
}

func TestUninstallFindsOurConditionsWithoutBeingToldTheirType(t *testing.T) {
	written := func(kind corev1.PodConditionType, reason, manager string) func(*corev1.Pod) {
		return func(pod *corev1.Pod) {
			pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{Type: kind, Status: corev1.ConditionTrue, Reason: reason})
			fields := &metav1.FieldsV1{}
			if err := fields.UnmarshalJSON(fmt.Appendf(nil, `{"f:status":{"f:conditions":{"k:{\"type\":\"%s\"}":{}}}}`, kind)); err != nil {
				t.Fatal(err)
			}
			pod.ManagedFields = append(pod.ManagedFields, metav1.ManagedFieldsEntry{Manager: manager, FieldsV1: fields})
		}
	}
	inCluster(t, func(c *cluster) {
		pod := c.addPod("plain", "web",
			written("a.io/ours", "ProgramsAttached", "podenroll"), written("a.io/renamed", "ProgramsMissing", "podenroll"),
			written("a.io/another-daemons", "ProgramsAttached", "mesh"), written("a.io/not-this-packages", "Healthy", "podenroll"))
		c.build("v1")
		c.must(c.enroller.Uninstall(c.Context()))
		for kind, stays := range map[corev1.PodConditionType]bool{
			"a.io/ours": false, "a.io/renamed": false, "a.io/another-daemons": true, "a.io/not-this-packages": true,
		} {
			if got := conditionOf(c.get(pod), kind); (got != "") != stays {
				c.Errorf("%s is %q", kind, got)
			}
		}
	})
}
