package kube

import (
	"context"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/gate"
)

// shows is the kubelet's update for a pod in that sandbox.
func shows(sandbox gate.Sandbox, phase corev1.PodPhase) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		pod.Status.Phase = phase
		pod.Status.PodIPs = []corev1.PodIP{{IP: sandbox.IPs[0].String()}}
	}
}

func inState(state corev1.ContainerState) func(*corev1.Pod) {
	return func(pod *corev1.Pod) { pod.Status.ContainerStatuses = []corev1.ContainerStatus{{State: state}} }
}

var (
	waiting = inState(corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{}})
	running = inState(corev1.ContainerState{Running: &corev1.ContainerStateRunning{}})
)

// schedule makes a wanted pod that has no sandbox yet.
func (c *cluster) schedule() *corev1.Pod {
	pod := newPod("on", "web")
	c.put(podsResource, pod)
	return pod
}

// runPod gives a pod a sandbox, which passes the gate or goes round it.
func (c *cluster) runPod(pod *corev1.Pod, throughGate bool, phase corev1.PodPhase) {
	sandbox := c.sandbox(pod)
	if throughGate {
		c.wantAdmitted(sandbox, 0)
	}
	c.edit(pod, shows(sandbox, phase))
}

func (c *cluster) restart() {
	c.must(c.stop())
	c.must(c.kernel.Crash())
	c.start("v1")
}

// Each story is told twice. In one a pod goes round the gate.
var auditStories = []struct {
	name   string
	reason string
	tell   func(c *cluster, goesRound bool)
}{
	{"a new pod", reasonUngated, func(c *cluster, goesRound bool) {
		c.runPod(c.schedule(), !goesRound, corev1.PodRunning)
	}},
	{"its second sandbox", reasonUngated, func(c *cluster, goesRound bool) {
		pod := c.schedule()
		c.runPod(pod, true, corev1.PodRunning)
		c.runPod(pod, !goesRound, corev1.PodRunning)
	}},
	{"a short job", reasonUngated, func(c *cluster, goesRound bool) {
		c.runPod(c.schedule(), !goesRound, corev1.PodSucceeded)
	}},
	{"a job that fails, or that the kubelet rejects", reasonUngated, func(c *cluster, goesRound bool) {
		pod := c.schedule()
		if goesRound {
			c.runPod(pod, false, corev1.PodFailed)
		}
		c.edit(pod, func(p *corev1.Pod) { p.Status.Phase = corev1.PodFailed })
	}},
	{"a pod that the last daemon let pass, or did not", reasonUngated, func(c *cluster, goesRound bool) {
		pod := c.schedule()
		sandbox := c.sandbox(pod)
		if !goesRound {
			c.wantAdmitted(sandbox, 0)
		}
		c.restart()
		c.edit(pod, shows(sandbox, corev1.PodRunning))
	}},
	{"a pod that opts in later", reasonUngated, func(c *cluster, goesRound bool) {
		pod := c.addPod("plain", "web")
		c.edit(pod, labelled(optIn))
		if goesRound {
			c.runPod(pod, false, corev1.PodRunning)
		}
	}},
	{"a pod that loses its programs", reasonUngated, func(c *cluster, goesRound bool) {
		c.runPod(c.schedule(), !goesRound, corev1.PodRunning)
		c.must(c.kernel.Tamper("web-uid", backend.XDP))
		c.must(c.kernel.Tamper("web-uid", backend.TC))
	}},
	{"a sandbox whose containers the runtime has refused", reasonUngated, func(c *cluster, goesRound bool) {
		pod := c.schedule()
		sandbox := c.sandbox(pod)
		sandbox.Occasion = gate.Rechecking
		c.edit(pod, waiting)
		c.edit(pod, shows(sandbox, corev1.PodPending))
		if goesRound {
			c.edit(pod, running)
		}
		c.wantAdmitted(sandbox, 0)
		c.edit(pod, running)
	}},
	{"an init container that has ended", reasonUngated, func(c *cluster, goesRound bool) {
		pod := c.schedule()
		sandbox := c.sandbox(pod)
		sandbox.Occasion = gate.Rechecking
		c.edit(pod, func(p *corev1.Pod) {
			ended := corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{}}
			waiting(p)
			shows(sandbox, corev1.PodPending)(p)
			p.Status.InitContainerStatuses = []corev1.ContainerStatus{{State: ended}}
			if !goesRound { // all that was in an earlier sandbox
				p.Status.ContainerStatuses[0].LastTerminationState = ended
			}
		})
		c.wantAdmitted(sandbox, 0)
		c.edit(pod, running)
	}},
	{"a runtime that goes ahead without the answer", reasonUngated, func(c *cluster, goesRound bool) {
		pod := c.schedule()
		sandbox := c.sandbox(pod)
		_, release := c.kernel.Hold(backend.OpXDPAttach, "")
		defer release()
		ctx, cancel := context.WithTimeout(c.Context(), time.Second)
		defer cancel()
		wantError(c.T, c.enroller.Admit(ctx, sandbox), "has not returned")
		if goesRound {
			c.edit(pod, shows(sandbox, corev1.PodRunning))
		}
	}},
	{"a question that comes before the first list", reasonUngated, func(c *cluster, goesRound bool) {
		c.must(c.stop())
		pod := c.schedule()
		sandbox, answer := c.sandbox(pod), make(chan error)
		sandbox.Occasion = gate.Rechecking
		c.edit(pod, shows(sandbox, corev1.PodPending))
		if !goesRound {
			c.edit(pod, waiting)
		}
		c.must(c.kernel.Crash())
		c.build("v1")
		go func() {
			_, err := c.admit(sandbox)
			answer <- err
		}()
		c.advance(time.Millisecond)
		c.run()
		c.must(<-answer)
		c.edit(pod, running)
	}},
	{"a second sandbox with the same IP", reasonUngated, func(c *cluster, goesRound bool) {
		pod := c.schedule()
		sandbox := c.sandbox(pod)
		c.wantAdmitted(sandbox, 0)
		c.edit(pod, shows(sandbox, corev1.PodRunning))
		c.advance(time.Minute)
		c.must(c.kernel.DestroySandbox("web-uid"))
		_, err := c.kernel.CreateSandbox("web-uid", sandbox.IPs, 1)
		c.must(err)
		if !goesRound {
			sandbox.ID = "second"
			c.wantAdmitted(sandbox, 0)
		}
	}},
	{"a pod with no IP", reasonNoAddress, func(c *cluster, goesRound bool) {
		sandbox := c.sandbox(c.schedule())
		c.advance(addressWait - time.Second)
		if !goesRound {
			c.wantAdmitted(sandbox, 0)
		}
	}},
	{"a pod on the host's network", reasonSkipped, func(c *cluster, selected bool) {
		c.addPod(map[bool]string{true: "on", false: "plain"}[selected], "web", func(p *corev1.Pod) { p.Spec.HostNetwork = true })
	}},
}

func TestAPodThatGoesRoundTheGateIsCountedOnce(t *testing.T) {
	counts := map[string]gate.Stats{reasonUngated: {Ungated: 1}, reasonNoAddress: {WithoutIP: 1}}
	for _, story := range auditStories {
		for _, test := range []struct{ gated, goesRound bool }{{true, true}, {true, false}, {false, true}} {
			inCluster(t, func(c *cluster) {
				c.config.Gated = test.gated
				c.start("v1")
				story.tell(c, test.goesRound)
				c.advance(2 * time.Hour) // past a resync

				var wantStats gate.Stats
				var reasons, wantReasons []string
				if test.gated && test.goesRound {
					wantStats, wantReasons = counts[story.reason], []string{story.reason}
				}
				for _, e := range c.events() {
					reasons = append(reasons, slices.Repeat([]string{e.Reason}, int(e.Count))...)
				}
				if stats := c.enroller.GateStats(); stats != wantStats || !slices.Equal(reasons, wantReasons) {
					c.Errorf("%s, %+v: %+v and Events %v, want %+v and %v", story.name, test, stats, reasons, wantStats, wantReasons)
				}
			})
		}
	}
}

func TestTheAuditForgetsPodsThatAreGone(t *testing.T) {
	inCluster(t, func(c *cluster) {
		c.config.Gated = true
		c.start("v1")
		remembered := func() int {
			c.advance(2 * addressWait)
			c.enroller.audit.mu.Lock()
			defer c.enroller.audit.mu.Unlock()
			return len(c.enroller.audit.pods)
		}
		pod := c.schedule()
		c.runPod(pod, true, corev1.PodRunning)
		_, err := c.admit(c.sandbox(newPod("on", "unheard-of")))
		wantError(c.T, err, "has not told of the pod")
		if n := remembered(); n != 1 {
			c.Errorf("%d pods while one exists", n)
		}
		c.must(c.kernel.DestroySandbox("web-uid"))
		c.deletePod(pod)
		if n := remembered(); n != 0 {
			c.Errorf("%d pods after the last has gone", n)
		}
	})
}
