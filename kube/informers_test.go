package kube

import (
	"context"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/cache"

	"github.com/podenroll/podenroll/fsm"
)

// contextualInformer has the method that client-go 0.33 adds.
type contextualInformer struct {
	cache.SharedInformer
	ranWith context.Context
}

func (i *contextualInformer) Run(<-chan struct{})                {}
func (i *contextualInformer) RunWithContext(ctx context.Context) { i.ranWith = ctx }

func TestAnInformerThatCanGetsTheContextWithItsLogger(t *testing.T) {
	informer := &contextualInformer{}
	runInformer(t.Context(), informer)
	if informer.ranWith != t.Context() {
		t.Errorf("the informer ran with the context %v", informer.ranWith)
	}
}

// runInformer runs one of the daemon's own informers until the test ends.
func (c *cluster) runInformer(informer cache.SharedInformer) {
	go informer.Run(c.Context().Done())
	c.advance(time.Second)
}

func TestSyncedWaitsForBothInformers(t *testing.T) {
	for _, slow := range []string{"pods", "namespaces"} {
		inCluster(t, func(c *cluster) {
			stays, leaves := c.addPod("on", "stays"), c.addPod("on", "leaves")
			c.start("v1")
			c.must(c.stop())
			c.deletePod(leaves)
			c.must(c.kernel.DestroySandbox(kubeletUID(leaves)))

			late := coreinformers.NewNamespaceInformer(c.client, resync, nil)
			if slow == "pods" {
				late = coreinformers.NewPodInformer(c.client, "", resync, nil)
				c.config.Pods = late
			} else {
				c.config.Namespaces = late
			}
			c.start("v1")
			c.advance(5 * time.Minute)
			if c.enroller.Machine().Stats().Synced || c.truth(leaves).Clean {
				c.Fatalf("synced or pruned without the %s", slow)
			}
			if want := slow + "Synced=false"; !strings.Contains(c.log.String(), want) {
				c.Errorf("the log lacks %q:\n%s", want, c.log.String())
			}
			c.runInformer(late)
			if !c.enroller.Machine().Stats().Ready || !c.truth(leaves).Clean {
				c.Errorf("not ready, or not pruned, after the %s came", slow)
			}
			c.wantEnrolled(stays)
		})
	}
}

// lagging is an informer whose handlers get nothing until release is closed.
type lagging struct {
	cache.SharedInformer
	release chan struct{}
}

func (l lagging) AddEventHandler(h cache.ResourceEventHandler) (cache.ResourceEventHandlerRegistration, error) {
	return l.SharedInformer.AddEventHandler(cache.FilteringResourceEventHandler{Handler: h, FilterFunc: func(any) bool { <-l.release; return true }})
}

func TestSyncedWaitsForDeliveryNotForTheCache(t *testing.T) {
	inCluster(t, func(c *cluster) {
		pod := c.addPod("on", "web")
		pods := lagging{coreinformers.NewPodInformer(c.client, "", resync, nil), make(chan struct{})}
		c.runInformer(pods)
		c.config.Pods = pods
		c.start("v1")
		c.advance(time.Second)
		if !pods.HasSynced() || c.enroller.Machine().Stats().Synced {
			c.Errorf("the cache's sync is %v and the machine's %v, want true and false", pods.HasSynced(), c.enroller.Machine().Stats().Synced)
		}
		close(pods.release)
		c.advance(time.Second)
		c.wantEnrolled(pod)
	})
}

func TestTheDaemonsOwnInformers(t *testing.T) {
	inCluster(t, func(c *cluster) {
		c.config.Pods = coreinformers.NewPodInformer(c.client, "", time.Second, nil)
		c.config.Namespaces = coreinformers.NewNamespaceInformer(c.client, time.Second, nil)
		c.config.Policy = func(pod *corev1.Pod, _ *corev1.Namespace) bool { return pod.Spec.ServiceAccountName == "meshed" }
		in, out := c.addPod("plain", "in", func(p *corev1.Pod) { p.Spec.ServiceAccountName = "meshed" }), c.addPod("on", "out")
		c.runInformer(c.config.Pods)
		c.runInformer(c.config.Namespaces)
		c.start("v1")
		c.wantEnrolled(in)
		c.wantClean(out)
		c.wantQuiet(func() { c.advance(5 * time.Second) }) // resyncs

		c.must(c.stop())
		c.addPod("on", "after")
		if got := len(c.enroller.Machine().Statuses()); got != 2 || c.config.Pods.IsStopped() {
			c.Errorf("after Run the machine has %d pods, and the informer's IsStopped is %v", got, c.config.Pods.IsStopped())
		}
	})
}

func TestOwnInformerAsksForThisNodeOnly(t *testing.T) {
	inCluster(t, func(c *cluster) {
		c.start("v1")
		var got []string
		for _, action := range c.client.Actions() {
			if list, ok := action.(clienttesting.ListAction); ok && action.Matches("list", "pods") {
				got = append(got, list.GetListRestrictions().Fields.String())
			} else if watch, ok := action.(clienttesting.WatchAction); ok && action.Matches("watch", "pods") {
				got = append(got, watch.GetWatchRestrictions().Fields.String())
			}
		}
		const want = "spec.nodeName=" + thisNode
		if diff := cmp.Diff([]string{want, want, want, want}, got); diff != "" {
			c.Errorf("the selectors of the probes and the informer (-want +got):\n%s", diff)
		}
	})
}

func TestOwnCachesKeepOnlyWhatIsUsed(t *testing.T) {
	inCluster(t, func(c *cluster) {
		c.config.Condition = gateType
		pod := c.addPod("plain", "web", labelled(optIn), annotated(markKey, "yes"), annotated(corev1.LastAppliedConfigAnnotation, "hunter2"), func(p *corev1.Pod) {
			p.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: "kubelet"}}
			p.Spec.Containers = []corev1.Container{{Env: []corev1.EnvVar{{Name: "PASSWORD", Value: "hunter2"}}}}
			p.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "app"}}
			p.Status.Conditions = append(p.Status.Conditions, corev1.PodCondition{Type: gateType, Status: corev1.ConditionTrue, Reason: "Long"})
		})
		c.put(corev1.SchemeGroupVersion.WithResource("namespaces"), &corev1.Namespace{
			ObjectMeta: metav1.ObjectMeta{Name: "plain", ManagedFields: pod.ManagedFields},
			Status:     corev1.NamespaceStatus{Phase: corev1.NamespaceActive},
		})
		c.start("v1")
		want := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: "plain", Name: "web", UID: pod.UID, ResourceVersion: pod.ResourceVersion, CreationTimestamp: pod.CreationTimestamp,
				Labels: optIn, Annotations: map[string]string{markKey: "yes"},
			},
			Spec:   corev1.PodSpec{NodeName: thisNode},
			Status: corev1.PodStatus{Phase: corev1.PodPending, PodIPs: pod.Status.PodIPs, Conditions: []corev1.PodCondition{{Type: gateType, Status: corev1.ConditionTrue}}},
		}
		got := c.enroller.source.list()
		if diff := cmp.Diff([]*corev1.Pod{want}, got); diff != "" {
			c.Errorf("the cached pod (-want +got):\n%s", diff)
		}
		if ns := c.enroller.source.namespaces["plain"]; ns.ManagedFields != nil || ns.Status.Phase != "" {
			c.Errorf("the cached namespace is %+v", ns)
		}
	})
}

func TestIdentify(t *testing.T) {
	v4, v6 := netip.MustParseAddr("10.0.0.7"), netip.MustParseAddr("fd00::7")
	for name, test := range map[string]struct {
		version string
		status  corev1.PodStatus
		want    fsm.Pod
	}{
		"dual stack":     {"12", corev1.PodStatus{PodIPs: []corev1.PodIP{{IP: "10.0.0.7"}, {IP: "fd00::7"}}}, fsm.Pod{Version: 12, IPs: []netip.Addr{v4, v6}}},
		"only podIP":     {"12", corev1.PodStatus{PodIP: "10.0.0.7"}, fsm.Pod{Version: 12, IPs: []netip.Addr{v4}}},
		"bad and mapped": {"12", corev1.PodStatus{PodIPs: []corev1.PodIP{{IP: "what"}, {IP: "::ffff:10.0.0.7"}}}, fsm.Pod{Version: 12, IPs: []netip.Addr{v4}}},
		"opaque version": {"abc", corev1.PodStatus{}, fsm.Pod{}},
		"huge version":   {"99999999999999999999999", corev1.PodStatus{}, fsm.Pod{}},
	} {
		pod := newPod("ns", "web")
		pod.ResourceVersion, pod.Status = test.version, test.status
		test.want.UID, test.want.Namespace, test.want.Name = "web-uid", "ns", "web"
		if diff := cmp.Diff(test.want, identify(pod), cmp.Comparer(func(a, b netip.Addr) bool { return a == b })); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

// orderedSink notes when a pod's version goes backwards.
type orderedSink struct {
	mu        sync.Mutex
	last      fsm.Pod
	backwards error
}

func (s *orderedSink) Delete(string)                       {}
func (*orderedSink) Enroll(context.Context, fsm.Pod) error { return nil }

func (s *orderedSink) Synced() {}

func (*orderedSink) Status(string) (fsm.Status, bool) { return fsm.Status{}, false }

func (s *orderedSink) Update(pod fsm.Pod) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if pod.Version < s.last.Version {
		s.backwards = fmt.Errorf("version %d came after %d", pod.Version, s.last.Version)
	}
	s.last = pod
	return nil
}

func TestRacingHandlersKeepAPodsUpdatesInOrder(t *testing.T) {
	const rounds = 20000
	policy, err := LabelPolicy(modeKey + "=on")
	if err != nil {
		t.Fatal(err)
	}
	machine := &orderedSink{}
	s := newSource(Config{Node: thisNode, Policy: policy}, annotation{markKey, "yes"}, machine)
	s.sync()
	var handlers sync.WaitGroup
	handlers.Add(1)
	go func() {
		defer handlers.Done()
		for i := 1; i <= rounds; i++ {
			pod := newPod("ns", "web")
			pod.ResourceVersion = strconv.Itoa(i)
			s.setPod(cache.MetaObjectToName(pod), pod)
		}
	}()
	handlers.Add(1)
	go func() {
		defer handlers.Done()
		for range rounds {
			s.setNamespace("ns", &corev1.Namespace{})
			s.setNamespace("ns", &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Labels: optIn}})
		}
	}()
	handlers.Wait()
	if machine.backwards != nil || machine.last.Version != rounds || machine.last.Intent != fsm.Wanted {
		t.Errorf("%v; the last update is version %d and %v", machine.backwards, machine.last.Version, machine.last.Intent)
	}
}

func TestRunOnce(t *testing.T) {
	inCluster(t, func(c *cluster) {
		c.start("v1")
		for _, err := range []error{c.enroller.Run(c.Context()), c.enroller.Uninstall(c.Context())} {
			wantError(c.T, err, "in progress")
		}
		c.must(c.stop())
		wantError(c.T, c.enroller.Run(context.Background()), "already run")
	})
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("the error is %v, want %q in it", err, part)
		}
	}
}
