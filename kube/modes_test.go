package kube

import (
	"slices"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/fake"
	"github.com/podenroll/podenroll/fsm"
)

// writes returns the kinds of request that could have changed something, sorted.
func (c *cluster) writes() []string {
	var kinds []string
	for _, action := range c.client.Actions() {
		if !slices.Contains([]string{"get", "list", "watch"}, action.GetVerb()) {
			kinds = append(kinds, action.GetResource().Resource+"/"+action.GetSubresource())
		}
	}
	slices.Sort(kinds)
	return slices.Compact(kinds)
}

func TestWithoutAnAnnotationOnlyTheConditionIsWritten(t *testing.T) {
	for condition, want := range map[corev1.PodConditionType][]string{"": nil, gateType: {"pods/status"}} {
		inCluster(t, func(c *cluster) {
			c.config.Annotation, c.config.Machine.NoAnnotation, c.config.Condition = "", true, condition
			pod := c.addPod("on", "web")
			c.start("v1")
			c.advance(time.Minute)
			if s := c.status(pod); !c.enforced(pod) || s.State != fsm.Annotated || len(c.get(pod).Annotations) != 0 {
				c.Fatalf("the pod has the annotations %q, and the status %+v", c.get(pod).Annotations, s)
			}
			if ready := conditionOf(c.get(pod), gateType) == corev1.ConditionTrue; ready != (condition != "") {
				c.Errorf("with the condition %q, ready is %v", condition, ready)
			}
			c.must(c.stop())
			c.must(c.enroller.Uninstall(c.Context()))
			c.wantClean(pod)
			if got := c.writes(); !slices.Equal(got, want) || conditionOf(c.get(pod), gateType) != "" {
				c.Errorf("the writes are to %q, want %q; the conditions are %+v", got, want, c.get(pod).Status.Conditions)
			}
		})
	}
}

func TestAnObserverWritesNothing(t *testing.T) {
	for observe, want := range map[bool][]string{true: nil, false: {"events/", "pods/", "pods/status"}} {
		inCluster(t, func(c *cluster) {
			c.config.Machine.Observe, c.config.Condition = observe, gateType
			wanted, marked := c.addPod("on", "wanted"), c.addPod("plain", "marked", annotated(markKey, "yes"))
			c.addPod("on", "failing")
			c.kernel.Fail(fake.Fault{Op: backend.OpInspect, UID: "failing-uid", Err: syscall.EPERM})
			c.start("v1")
			c.advance(time.Minute)
			if got := c.writes(); !slices.Equal(got, want) || c.truth(wanted).Clean != observe {
				c.Fatalf("observe is %v: the writes are to %q, want %q; the kernel has %+v", observe, got, want, c.truth(wanted))
			}
			if !observe {
				return
			}
			if !slices.Contains(c.status(wanted).Would, fsm.OpAnnotate) || !slices.Contains(c.status(marked).Would, fsm.OpUnannotate) {
				c.Errorf("it would do %q and %q", c.status(wanted).Would, c.status(marked).Would)
			}
			_, err := c.admit(c.sandbox(staticPod("on")))
			wantError(c.T, err, "only observes")
			c.must(c.stop())
			wantError(c.T, c.enroller.Uninstall(c.Context()), "only observes")
			if got := c.writes(); got != nil {
				c.Errorf("the writes are to %q", got)
			}
		})
	}
}
