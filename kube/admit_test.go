package kube

import (
	"context"
	"net/netip"
	"slices"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/informers"
	clienttesting "k8s.io/client-go/testing"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/fake"
	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/gate"
)

// sandbox makes a new sandbox for a pod, which the API is not told of.
func (c *cluster) sandbox(pod *corev1.Pod) gate.Sandbox {
	c.Helper()
	c.lastIP = c.lastIP.Next()
	ips := []netip.Addr{c.lastIP}
	c.must(c.kernel.DestroySandbox(kubeletUID(pod)))
	path, err := c.kernel.CreateSandbox(kubeletUID(pod), ips, 1)
	c.must(err)
	return gate.Sandbox{PodUID: kubeletUID(pod), Namespace: pod.Namespace, Name: pod.Name, ID: "at-" + c.lastIP.String(), NetnsPath: path, IPs: ips}
}

// admit asks the gate, with a minute's time, and also returns how long that took.
func (c *cluster) admit(sandbox gate.Sandbox) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(c.Context(), time.Minute)
	defer cancel()
	began := time.Now()
	err := c.enroller.Admit(ctx, sandbox)
	return time.Since(began), err
}

func (c *cluster) wantAdmitted(sandbox gate.Sandbox, after time.Duration) {
	c.Helper()
	if took, err := c.admit(sandbox); err != nil || took != after {
		c.Fatalf("the answer is %v after %v, want nil after %v", err, took, after)
	}
}

// staticPod returns the mirror that a static pod would have.
func staticPod(namespace string) *corev1.Pod {
	pod := newPod(namespace, "static")
	annotated(corev1.MirrorPodAnnotationKey, staticUID)(pod)
	return pod
}

// startWithoutAPIServer starts a daemon whose lists fail until the result is called.
func (c *cluster) startWithoutAPIServer() (bringBack func()) {
	back := make(chan struct{})
	c.client.PrependReactor("list", "*", func(clienttesting.Action) (bool, runtime.Object, error) {
		select {
		case <-back:
			return false, nil, nil
		default:
			return true, nil, syscall.ECONNREFUSED
		}
	})
	c.config.Startup.Attempts = 1 << 20
	c.start("v1")
	return func() {
		close(back)
		c.advance(time.Minute)
	}
}

func TestAdmitFollowsThePolicyAtOnce(t *testing.T) {
	inCluster(t, func(c *cluster) {
		c.start("v1")
		for _, pod := range []*corev1.Pod{newPod("on", "wanted"), newPod("plain", "unwanted"), staticPod("on")} {
			c.put(podsResource, pod)
			c.wantAdmitted(c.sandbox(pod), 0)
			if wanted := pod.Namespace == "on"; c.enforced(pod) != wanted {
				c.Errorf("%s: enforced is %v", pod.Name, !wanted)
			}
		}
		_, err := c.admit(gate.Sandbox{})
		wantError(c.T, err, "UID is empty")
	})
}

func TestARefusalNamesTheStep(t *testing.T) {
	inCluster(t, func(c *cluster) {
		c.config.Machine.Settings.Timeout = time.Hour
		c.start("v1")
		pod := newPod("on", "web")
		c.put(podsResource, pod)
		c.kernel.Fail(fake.Fault{Op: backend.OpXDPAttach, Err: syscall.EBUSY})
		_, err := c.admit(c.sandbox(pod))
		wantError(c.T, err, "xdp.attach failed", "busy")

		c.kernel.Heal()
		other := newPod("on", "other")
		c.put(podsResource, other)
		_, release := c.kernel.Hold(backend.OpTCAttach, "other-uid")
		defer release()
		_, err = c.admit(c.sandbox(other))
		wantError(c.T, err, "tc.attach has not returned")
	})
}

func TestWithoutTheAPIServerOnlyAStaticPodStarts(t *testing.T) {
	inCluster(t, func(c *cluster) {
		bringBack := c.startWithoutAPIServer()
		ordinary, static := newPod("on", "web"), staticPod("plain")
		_, err := c.admit(c.sandbox(ordinary))
		wantError(c.T, err, "has not told of the pod")

		sandbox := c.sandbox(static)
		c.wantAdmitted(sandbox, mirrorWait)
		sandbox.Occasion = gate.Rechecking
		c.wantAdmitted(sandbox, 0)
		bringBack()
		if s := c.status(static); !c.enforced(static) || s.State != fsm.Attached || s.Err != nil || c.patchCount() != 0 {
			c.Fatalf("after %d patches: %+v", c.patchCount(), s)
		}

		c.must(c.kernel.Tamper(staticUID, backend.XDP))
		c.advance(time.Minute)
		if !c.enforced(static) {
			c.Fatal("it is not repaired")
		}
		c.put(podsResource, static) // the policy does not want it
		c.wantClean(static)
	})
}

func TestAStaticPodWaitsForItsMirrorForHalfItsTimeAtMost(t *testing.T) {
	inCluster(t, func(c *cluster) {
		c.start("v1")
		static := staticPod("plain")
		sandbox := c.sandbox(static)
		time.AfterFunc(time.Second, func() { c.must(c.client.Tracker().Add(static)) })
		c.wantAdmitted(sandbox, time.Second)
		c.wantClean(static)

		c.enroller.Release(sandbox)
		c.deletePod(static)
		ctx, cancel := context.WithTimeout(c.Context(), time.Second)
		defer cancel()
		c.must(c.enroller.Admit(ctx, sandbox))
		if !c.enforced(static) {
			c.Error("without a mirror it is not enforced")
		}
	})
}

func TestAStaticPodWithoutAMirror(t *testing.T) {
	for _, test := range []struct {
		name, namespace string
		labels          map[string]string
		occasion        gate.Occasion
		hostInformer    bool
		enforced        bool
	}{
		{name: "labels not told", namespace: "plain", enforced: true},
		{name: "no label", namespace: "plain", labels: map[string]string{}},
		{name: "opted in", namespace: "plain", labels: optIn, enforced: true},
		{name: "opted in by its namespace", namespace: "on", labels: map[string]string{}, enforced: true},
		{name: "opted out", namespace: "on", labels: optOut},
		{name: "no such namespace", namespace: "none", labels: map[string]string{}},
		{name: "the policy may read its spec", namespace: "on", labels: optOut, hostInformer: true, enforced: true},
		{name: "found running", namespace: "plain", labels: optIn, occasion: gate.Listed, enforced: true},
		{name: "found running, and undecided", namespace: "on", occasion: gate.Listed},
	} {
		t.Run(test.name, func(t *testing.T) {
			inCluster(t, func(c *cluster) {
				if test.hostInformer {
					c.config.Pods = informers.NewSharedInformerFactory(c.client, resync).Core().V1().Pods().Informer()
					go c.config.Pods.Run(c.Context().Done())
					c.advance(time.Second)
				}
				c.start("v1")
				static := staticPod(test.namespace)
				sandbox := c.sandbox(static)
				sandbox.Labels, sandbox.Occasion = test.labels, test.occasion
				_, err := c.admit(sandbox)
				c.must(err)
				c.advance(time.Minute)
				if c.enforced(static) != test.enforced {
					c.Errorf("enforced is %v", !test.enforced)
				}
			})
		})
	}
}

func TestARunningStaticPodIsNotEnforcedOnAGuess(t *testing.T) {
	inCluster(t, func(c *cluster) {
		bringBack := c.startWithoutAPIServer()
		static := staticPod("on")
		sandbox := c.sandbox(static)
		sandbox.Labels, sandbox.Occasion = map[string]string{}, gate.Listed
		c.wantAdmitted(sandbox, 0)
		c.advance(time.Hour)
		if c.enforced(static) {
			c.Fatal("it is enforced while nothing can decide")
		}
		bringBack()
		if !c.enforced(static) {
			c.Error("it is not enforced once its namespace is known")
		}
	})
}

func TestAPodWithoutAMirrorFollowsItsNamespace(t *testing.T) {
	inCluster(t, func(c *cluster) {
		bringBack := c.startWithoutAPIServer()
		static := staticPod("plain")
		sandbox := c.sandbox(static)
		sandbox.Labels = map[string]string{}
		c.wantAdmitted(sandbox, mirrorWait)
		got := []bool{c.enforced(static)}
		bringBack()
		got = append(got, !c.truth(static).Clean)
		for _, labels := range []map[string]string{optIn, nil, optIn} {
			c.setNamespace("plain", labels)
			got = append(got, c.enforced(static))
		}
		if want := []bool{true, false, true, false, true}; !slices.Equal(got, want) || c.patchCount() != 0 {
			c.Errorf("enforced is %v, want %v; %d patches", got, want, c.patchCount())
		}
	})
}

func TestAStaticPodWhoseMirrorGoesKeepsItsIntent(t *testing.T) {
	for namespace, wanted := range map[string]bool{"on": true, "plain": false} {
		inCluster(t, func(c *cluster) {
			c.start("v1")
			static := staticPod(namespace)
			c.put(podsResource, static)
			c.wantAdmitted(c.sandbox(static), 0)
			c.deletePod(static)
			c.must(c.kernel.Tamper(staticUID, backend.XDP))
			c.advance(time.Minute)
			if c.enforced(static) != wanted {
				c.Errorf("%s: enforced is %v: %+v", namespace, !wanted, c.status(static))
			}
		})
	}
}

func TestAnotherPodCannotAnswerAsAStaticPodsMirror(t *testing.T) {
	inCluster(t, func(c *cluster) {
		c.start("v1")
		c.put(podsResource, staticPod("plain"))
		static := staticPod("on")
		c.wantAdmitted(c.sandbox(static), mirrorWait)
		if !c.enforced(static) {
			c.Fatal("it has passed bare")
		}
		c.put(podsResource, static)
		c.wantEnrolled(static)
	})
}

func TestASandboxThatIsListedBeforeTheFirstListIsEnrolledThoughItsMirrorHasNoIP(t *testing.T) {
	for namespace, wanted := range map[string]bool{"on": true, "plain": false} {
		inCluster(t, func(c *cluster) {
			static := staticPod(namespace)
			c.put(podsResource, static)
			bringBack := c.startWithoutAPIServer()
			sandbox := c.sandbox(static)
			sandbox.Occasion = gate.Listed
			c.wantAdmitted(sandbox, 0)
			bringBack()
			if c.enforced(static) != wanted {
				c.Errorf("%s: enforced is %v", namespace, !wanted)
			}
		})
	}
}

func TestAMirrorThatHasGoneIsJudgedWithTodaysNamespace(t *testing.T) {
	inCluster(t, func(c *cluster) {
		c.start("v1")
		static := staticPod("plain")
		c.put(podsResource, static)
		c.wantAdmitted(c.sandbox(static), 0)
		c.deletePod(static)
		c.wantAdmitted(c.sandbox(static), mirrorWait)
		before := c.enforced(static)
		c.setNamespace("plain", optIn)
		_, err := c.admit(c.sandbox(static))
		if before || err != nil || !c.enforced(static) {
			c.Errorf("enforced is %v and then %v; the answer is %v", before, c.enforced(static), err)
		}
	})
}

// The steps are those of admitStatic, with a change between the lookup and the Enroll.
func TestAChangeDuringAStaticPodsADDIsNotLost(t *testing.T) {
	for _, mirrorGoes := range []bool{true, false} {
		inCluster(t, func(c *cluster) {
			c.start("v1")
			static := staticPod("on")
			sandbox := c.sandbox(static)
			sandbox.Labels = map[string]string{}
			change, want := func() { c.setNamespace("on", nil) }, fsm.Unmanaged
			if mirrorGoes {
				c.put(podsResource, static)
				change, want = func() { c.deletePod(static) }, fsm.Attached
			}
			c.enroller.source.addStatic(&sandbox)
			pod := c.enroller.source.lookupStatic(&sandbox)
			change()
			_, err := c.enroller.enroll(c.Context(), pod, sandbox.NetnsPath, sandbox.IPs)
			c.must(err)
			c.advance(time.Minute)
			if s := c.status(static); s.State != want || c.enforced(static) != mirrorGoes {
				c.Errorf("the mirror goes: %v; enforced is %v: %+v", mirrorGoes, c.enforced(static), s)
			}
		})
	}
}

func TestAnOptOutEndsTheWaitForTheNextMirror(t *testing.T) {
	inCluster(t, func(c *cluster) {
		c.kernel.Fail(fake.Fault{Op: backend.OpXDPAttach, Err: syscall.EBUSY})
		c.start("v1")
		static := staticPod("on")
		annotated(markKey, "yes")(static)
		c.put(podsResource, static)
		c.refusePatches(apierrors.NewNotFound(podsResource.GroupResource(), static.Name))
		time.AfterFunc(10*time.Second, func() { c.enroller.source.setNamespace("on", &corev1.Namespace{}) })
		c.wantAdmitted(c.sandbox(static), 10*time.Second)
	})
}

func TestAMirrorThatOnlyAWriteFindsGoneIsNotTriedWithoutEnd(t *testing.T) {
	inCluster(t, func(c *cluster) {
		c.kernel.Fail(fake.Fault{Op: backend.OpXDPAttach, Err: syscall.EBUSY})
		c.start("v1")
		static := staticPod("on")
		annotated(markKey, "yes")(static)
		c.put(podsResource, static)
		c.refusePatches(apierrors.NewNotFound(podsResource.GroupResource(), static.Name))
		sandbox, answer := c.sandbox(static), make(chan error)
		go func() {
			_, err := c.admit(sandbox)
			answer <- err
		}()
		c.advance(10 * time.Second)
		if n := c.patchCount(); n != 1 {
			c.Errorf("%d patches while the cache has the old mirror", n)
		}
		c.kernel.Heal()
		c.refusePatches(nil)
		c.edit(static, func(p *corev1.Pod) { p.UID = "next-mirror" })
		c.must(<-answer)
		c.wantEnrolled(static)
	})
}

func TestTheKubeletSaysWhichPodIsStatic(t *testing.T) {
	const source = "kubernetes.io/config.source"
	for _, test := range []struct {
		sandbox gate.Sandbox
		static  bool
	}{
		{gate.Sandbox{PodUID: staticUID}, true},
		{gate.Sandbox{PodUID: "7c9e6679-7425-40de-944b-e07fc1f90ae7"}, false},
		{gate.Sandbox{PodUID: "its-own", Annotations: map[string]string{source: "file"}}, true},
		{gate.Sandbox{PodUID: staticUID, Annotations: map[string]string{source: "api"}}, false},
	} {
		if isStatic(&test.sandbox) != test.static {
			t.Errorf("%+v: static is %v", test.sandbox, !test.static)
		}
	}
}

func TestAStaticPodOutlivesTheMirrorThatGoesWhileItWaits(t *testing.T) {
	inCluster(t, func(c *cluster) {
		c.start("v1")
		static := staticPod("on")
		c.put(podsResource, static)
		_, release := c.kernel.Hold(backend.OpTCAttach, "")
		sandbox, answer := c.sandbox(static), make(chan error)
		go func() {
			_, err := c.admit(sandbox)
			answer <- err
		}()
		c.advance(time.Second)
		c.deletePod(static)
		release()
		if err := <-answer; err != nil || !c.enforced(static) {
			c.Fatalf("enforced is %v, and the answer %v", c.enforced(static), err)
		}
		c.put(podsResource, static)
		c.wantEnrolled(static)
	})
}

func TestAPodWithoutAMirrorEndsWithItsLastSandbox(t *testing.T) {
	inCluster(t, func(c *cluster) {
		c.startWithoutAPIServer()
		static := staticPod("on")
		first := c.sandbox(static)
		c.wantAdmitted(first, mirrorWait)
		second := c.sandbox(static)
		c.wantAdmitted(second, 0)
		c.enroller.Release(first)
		c.enroller.Release(first)
		c.advance(time.Minute)
		if s := c.status(static); s.State != fsm.Attached {
			c.Fatalf("with a sandbox left: %+v", s)
		}
		c.must(c.kernel.DestroySandbox(staticUID))
		c.enroller.Release(second)
		c.advance(0)
		if _, held := c.enroller.Machine().Status(staticUID); held || !c.truth(static).Clean || len(c.enroller.source.static) != 0 {
			c.Errorf("held is %v, and the kernel has %+v", held, c.truth(static))
		}
	})
}
