package kube

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/gate"
	"github.com/podenroll/podenroll/internal/bubble"
)

// host is a daemon whose intent comes from outside. Each of its plans, "red" and "blue", has
// xdp and one step of the same name.
type host struct {
	*cluster

	lock      sync.Mutex
	decisions map[string]Decision // by the pod's name
	asked     int
	held      map[string]map[string]backend.Details // by step and UID
	ensured   []string                              // the steps, in the order of their calls
	unused    []string
}

var (
	red  = Decision{Intent: fsm.Wanted, Plan: "red"}
	blue = Decision{Intent: fsm.Wanted, Plan: "blue"}
)

func withHost(t *testing.T, test func(h *host)) {
	t.Helper()
	inCluster(t, func(c *cluster) {
		h := &host{cluster: c, decisions: map[string]Decision{}, held: map[string]map[string]backend.Details{"red": {}, "blue": {}}}
		dataplane, err := c.kernel.StartPlans("v1",
			map[string][]backend.PartSpec{"red": {{Name: "xdp"}, {Name: "red"}}, "blue": {{Name: "xdp"}, {Name: "blue"}}},
			map[string]backend.Step{"red": hostStep{h, "red"}, "blue": hostStep{h, "blue"}})
		c.must(err)
		c.config.Policy, c.config.Decide, c.config.Gated = nil, h.decide, true
		c.config.Machine.Dataplane, c.config.Machine.OnNotice = dataplane, h.onNotice
		c.enroller, err = New(c.config)
		c.must(err)
		test(h)
	})
}

func (h *host) decide(pod *corev1.Pod, _ *corev1.Namespace) Decision {
	h.lock.Lock()
	defer h.lock.Unlock()
	h.asked++
	return h.decisions[pod.Name]
}

func (h *host) onNotice(n fsm.Notice) {
	h.lock.Lock()
	defer h.lock.Unlock()
	if n.Kind == fsm.NoticePlanUnused {
		h.unused = append(h.unused, n.Plan)
	}
}

// set changes a decision, and calls tell under the lock that the policy takes.
func (h *host) set(pod *corev1.Pod, decision Decision, tell func()) {
	h.lock.Lock()
	h.decisions[pod.Name] = decision
	if tell != nil {
		tell()
	}
	h.lock.Unlock()
	bubble.Wait()
}

// wantSteps fails unless just these steps hold something for the pod.
func (h *host) wantSteps(pod *corev1.Pod, want ...string) {
	h.Helper()
	h.lock.Lock()
	defer h.lock.Unlock()
	var got []string
	for _, name := range []string{"red", "blue"} {
		if _, has := h.held[name][kubeletUID(pod)]; has {
			got = append(got, name)
		}
	}
	if !slices.Equal(got, want) {
		h.Fatalf("%s has the steps %q, want %q; status %+v", pod.Name, got, want, h.status(pod))
	}
}

type hostStep struct {
	*host
	name string
}

func (s hostStep) Inspect(_ context.Context, pod backend.StepPod) (backend.Finding, error) {
	s.lock.Lock()
	defer s.lock.Unlock()
	if _, has := s.held[s.name][pod.UID]; has {
		return backend.Finding{Condition: backend.Current, Owned: true}, nil
	}
	return backend.Finding{}, nil
}

func (s hostStep) Ensure(_ context.Context, pod backend.StepPod) error {
	s.lock.Lock()
	defer s.lock.Unlock()
	s.held[s.name][pod.UID] = pod.Details
	s.ensured = append(s.ensured, s.name)
	return nil
}

func (s hostStep) Remove(_ context.Context, pod backend.StepPod) error {
	s.lock.Lock()
	defer s.lock.Unlock()
	delete(s.held[s.name], pod.UID)
	return nil
}

func TestReconsiderFollowsTheHost(t *testing.T) {
	withHost(t, func(h *host) {
		web, db := h.addPod("plain", "web"), h.addPod("plain", "db")
		h.set(web, red, h.enroller.ReconsiderAll) // before Run
		h.run()
		h.wantSteps(web, "red")
		h.wantSteps(db)

		h.set(db, red, nil)
		h.set(web, blue, func() { h.enroller.Reconsider("web-uid") })
		h.wantSteps(web, "blue")
		h.wantSteps(db) // nobody has asked
		h.set(web, Decision{}, h.enroller.ReconsiderAll)
		h.advance(time.Minute)
		h.wantSteps(web, "blue")
		h.wantSteps(db, "red")

		h.set(web, Decision{Intent: fsm.Unwanted, Plan: "red"}, h.enroller.ReconsiderAll)
		h.wantSteps(web)
		h.wantClean(web)
		if !slices.Equal(h.unused, []string{"red", "blue"}) {
			h.Errorf("the unused plans are %q", h.unused)
		}
		for _, event := range h.events() {
			if event.InvolvedObject.Name == "" {
				h.Errorf("an Event without a pod: %+v", event)
			}
		}

		h.must(h.stop())
		asked := h.asked
		h.set(web, red, h.enroller.ReconsiderAll)
		if h.asked != asked {
			h.Error("the policy was asked after Run had returned")
		}
	})
}

func TestTheGateWaitsForADecision(t *testing.T) {
	withHost(t, func(h *host) {
		h.run()
		pod := newPod("plain", "web")
		h.put(podsResource, pod)
		sandbox := h.sandbox(pod)
		_, err := h.admit(sandbox)
		wantError(h.T, err, "the policy has not decided")

		h.set(pod, Decision{Intent: 7}, nil)
		_, err = h.admit(sandbox)
		wantError(h.T, err, "the policy has not decided")
		if !strings.Contains(h.log.String(), "invalid Intent") {
			h.Errorf("the log is %s", h.log.String())
		}

		time.AfterFunc(5*time.Second, func() {
			h.lock.Lock()
			defer h.lock.Unlock()
			h.decisions["web"] = blue
			h.enroller.Reconsider("web-uid")
		})
		h.wantAdmitted(sandbox, 5*time.Second)
		h.wantSteps(pod, "blue")

		h.enroller.Machine().Lost("blue", "")
		bubble.Wait()
		if !slices.Equal(h.ensured, []string{"blue", "blue"}) {
			h.Errorf("the calls of Ensure are %q, want one for the ADD and one for the loss", h.ensured)
		}
	})
}

func TestStepsAreToldAPodsDetails(t *testing.T) {
	withHost(t, func(h *host) {
		labels, annotations := map[string]string{"app": "web"}, map[string]string{"note": "1"}
		describe := func(pod *corev1.Pod) {
			pod.Spec.ServiceAccountName, pod.Labels, pod.Annotations = "reader", labels, annotations
		}
		running, starting, static := h.addPod("plain", "running", describe), newPod("plain", "starting"), staticPod("plain")
		describe(starting)
		for _, pod := range []*corev1.Pod{running, starting, static} {
			h.set(pod, red, nil)
		}
		h.run()
		h.put(podsResource, starting)
		h.wantAdmitted(h.sandbox(starting), 0)
		sandbox := h.sandbox(static)
		sandbox.Labels, sandbox.Annotations = labels, annotations
		h.wantAdmitted(sandbox, mirrorWait)

		full := backend.Details{ServiceAccount: "reader", Labels: labels, Annotations: annotations}
		want := map[string]backend.Details{"running-uid": full, "starting-uid": full, staticUID: {Labels: labels, Annotations: annotations}}
		if diff := cmp.Diff(want, h.held["red"], cmp.Comparer(func(a, b backend.Details) bool { return a.Equal(&b) })); diff != "" {
			h.Errorf("(-want +got):\n%s", diff)
		}
	})
}

func TestAStaticPodFollowsItsPlan(t *testing.T) {
	for _, mirrored := range []bool{true, false} {
		withHost(t, func(h *host) {
			h.run()
			static := staticPod("plain")
			sandbox := h.sandbox(static)
			sandbox.Labels, sandbox.Occasion = map[string]string{}, gate.Rechecking
			uid := staticUID
			h.set(static, red, nil)
			if mirrored {
				static.Status.PodIP, uid = sandbox.IPs[0].String(), string(static.UID)
				h.put(podsResource, static)
			}
			h.wantAdmitted(sandbox, 0)
			h.wantSteps(static, "red")

			h.set(static, blue, func() { h.enroller.Reconsider(uid) })
			h.wantSteps(static, "blue")

			// It is not held while the policy cannot tell, and keeps its plan.
			h.set(static, Decision{}, h.enroller.ReconsiderAll)
			h.wantAdmitted(sandbox, 0)
			h.wantSteps(static, "blue")

			// The plan changes between an ADD's lookup and its Enroll.
			h.set(static, blue, nil)
			stale := h.enroller.source.lookupStatic(&sandbox)
			h.set(static, red, h.enroller.ReconsiderAll)
			_, err := h.enroller.enroll(h.Context(), stale, sandbox.NetnsPath, sandbox.IPs)
			h.must(err)
			h.advance(time.Minute)
			h.wantSteps(static, "red")
		})
	}
}
