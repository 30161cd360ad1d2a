package kube

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	clientfake "k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/fake"
	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/internal/bubble"
)

func TestMain(m *testing.M) {
	// One of the default handlers paces itself by the wall clock, which a synctest
	// bubble does not have.
	utilruntime.ErrorHandlers = nil
	os.Exit(m.Run())
}

const (
	thisNode = "node-1"
	modeKey  = "example.com/mode"
	markKey  = "example.com/enforced"
	gateType = corev1.PodConditionType("example.com/attached")
)

var (
	optIn  = map[string]string{modeKey: "on"}
	optOut = map[string]string{modeKey: "off"}

	podsResource = corev1.SchemeGroupVersion.WithResource("pods")
)

// cluster is a fake API server and a fake kernel in a synctest bubble, whose
// clock is the fake one. It has the namespaces "on", which is opted in, and
// "plain". Every method that changes something returns once all is quiet again.
type cluster struct {
	*testing.T
	client   *clientfake.Clientset
	kernel   *fake.Kernel
	config   Config
	enroller *Enroller
	stop     func() error
	log      syncBuffer
	calls    atomic.Int64 // of the backend
	lastIP   netip.Addr

	mu      sync.Mutex
	version int
	patches []clienttesting.PatchAction
	refuse  error // the answer to every patch of a pod
}

func inCluster(t *testing.T, test func(c *cluster)) {
	t.Helper()
	bubble.Test(t, func(t *testing.T) {
		c := &cluster{T: t, client: clientfake.NewSimpleClientset(), kernel: fake.NewKernel(), lastIP: netip.MustParseAddr("10.0.0.1")}
		c.client.PrependReactor("patch", "pods", c.patchPod)
		policy, err := LabelPolicy(modeKey+"=on", modeKey+"=off")
		c.must(err)
		c.config = Config{Client: c.client, Node: thisNode, Policy: policy, Annotation: markKey + "=yes"}
		c.config.Machine.Logger = slog.New(slog.NewTextHandler(&c.log, nil))
		c.setNamespace("on", optIn)
		c.setNamespace("plain", nil)
		test(c)
	})
}

func (c *cluster) must(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}

// patchPod adds what the fake clientset lacks: versions, and the answer that a
// real server gives to another UID.
func (c *cluster) patchPod(action clienttesting.Action) (bool, runtime.Object, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	patch := action.(clienttesting.PatchActionImpl)
	c.patches = append(c.patches, patch)
	if c.refuse != nil {
		return true, nil, c.refuse
	}
	current, err := c.client.Tracker().Get(podsResource, patch.Namespace, patch.Name)
	if err != nil {
		return true, nil, err
	}
	var sent podPatch
	if err := json.Unmarshal(patch.Patch, &sent); err != nil {
		return true, nil, err
	}
	if sent.Metadata.UID != string(current.(*corev1.Pod).UID) {
		return true, nil, apierrors.NewInvalid(schema.GroupKind{Kind: "Pod"}, patch.Name, field.ErrorList{field.Invalid(field.NewPath("metadata", "uid"), sent.Metadata.UID, "field is immutable")})
	}
	c.version++
	patch.Patch = bytes.Replace(patch.Patch, []byte(`"uid":`), fmt.Appendf(nil, `"resourceVersion":"%d","uid":`, c.version), 1)
	return clienttesting.ObjectReaction(c.client.Tracker())(patch)
}

func (c *cluster) refusePatches(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.refuse = err
}

func (c *cluster) patchCount() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.patches)
}

// build makes the Enroller of a new daemon that holds the named programs.
func (c *cluster) build(program string) {
	c.Helper()
	dataplane, err := c.kernel.Start(program)
	c.must(err)
	c.config.Machine.Backend = counted{dataplane, &c.calls}
	c.enroller, err = New(c.config)
	c.must(err)
}

// run runs the Enroller until c.stop is called, or the test ends.
func (c *cluster) run() {
	ctx, cancel := context.WithCancel(context.Background())
	done, enroller := make(chan error, 1), c.enroller
	go func() { done <- enroller.Run(ctx) }()
	stop := sync.OnceValue(func() error { cancel(); return <-done })
	c.stop = stop
	c.Cleanup(func() {
		if err := stop(); err != nil {
			c.Errorf("Run: %v", err)
		}
	})
	c.advance(20 * time.Millisecond) // the informers are polled for their sync
}

func (c *cluster) start(program string) {
	c.Helper()
	c.build(program)
	c.run()
}

// advance moves the bubble's clock.
func (c *cluster) advance(d time.Duration) {
	time.Sleep(d)
	bubble.Wait()
}

func (c *cluster) put(resource schema.GroupVersionResource, object interface {
	runtime.Object
	metav1.Object
}) {
	c.Helper()
	c.mu.Lock()
	c.version++
	object.SetResourceVersion(strconv.Itoa(c.version))
	err := c.client.Tracker().Update(resource, object, object.GetNamespace())
	if apierrors.IsNotFound(err) {
		err = c.client.Tracker().Create(resource, object, object.GetNamespace())
	}
	c.mu.Unlock()
	c.must(err)
	bubble.Wait()
}

func (c *cluster) setNamespace(name string, labels map[string]string) {
	c.put(corev1.SchemeGroupVersion.WithResource("namespaces"), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}})
}

// addPod makes a pod that is not ready, with a sandbox. Its UID is its name and
// "-uid", unless an edit says otherwise.
func (c *cluster) addPod(namespace, name string, edits ...func(*corev1.Pod)) *corev1.Pod {
	c.Helper()
	c.lastIP = c.lastIP.Next()
	pod := newPod(namespace, name)
	pod.Status.PodIPs = []corev1.PodIP{{IP: c.lastIP.String()}}
	for _, edit := range edits {
		edit(pod)
	}
	if !pod.Spec.HostNetwork {
		_, err := c.kernel.CreateSandbox(kubeletUID(pod), []netip.Addr{c.lastIP}, 1)
		c.must(err)
	}
	c.put(podsResource, pod)
	return pod
}

func newPod(namespace, name string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, UID: types.UID(name + "-uid"), CreationTimestamp: metav1.Now()},
		Spec:       corev1.PodSpec{NodeName: thisNode},
		Status:     corev1.PodStatus{Phase: corev1.PodPending, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionFalse}}},
	}
}

func labelled(labels map[string]string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) { pod.Labels = labels }
}

func annotated(key, value string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) { metav1.SetMetaDataAnnotation(&pod.ObjectMeta, key, value) }
}

func (c *cluster) get(pod *corev1.Pod) *corev1.Pod {
	c.Helper()
	current, err := c.client.Tracker().Get(podsResource, pod.Namespace, pod.Name)
	c.must(err)
	return current.(*corev1.Pod)
}

func (c *cluster) edit(pod *corev1.Pod, edit func(*corev1.Pod)) {
	c.Helper()
	current := c.get(pod)
	edit(current)
	c.put(podsResource, current)
}

func (c *cluster) deletePod(pod *corev1.Pod) {
	c.Helper()
	c.must(c.client.Tracker().Delete(podsResource, pod.Namespace, pod.Name))
	bubble.Wait()
}

func (c *cluster) truth(pod *corev1.Pod) backend.Truth {
	truth, err := c.kernel.Truth(kubeletUID(pod))
	c.must(err)
	return truth
}

func (c *cluster) enforced(pod *corev1.Pod) bool {
	truth := c.truth(pod)
	return truth.Control && truth.XDP.Current == 1 && truth.TC.Current == 1
}

func (c *cluster) status(pod *corev1.Pod) fsm.Status {
	status, _ := c.enroller.Machine().Status(kubeletUID(pod))
	return status
}

func (c *cluster) wantEnrolled(pods ...*corev1.Pod) {
	c.Helper()
	for _, pod := range pods {
		if value := c.get(pod).Annotations[markKey]; !c.enforced(pod) || value != "yes" {
			c.Fatalf("%s: enforced is %v and the mark %q, want it enrolled; status %+v", pod.Name, c.enforced(pod), value, c.status(pod))
		}
	}
}

func (c *cluster) wantClean(pods ...*corev1.Pod) {
	c.Helper()
	for _, pod := range pods {
		if _, marked := c.get(pod).Annotations[markKey]; marked || !c.truth(pod).Clean {
			c.Fatalf("%s: marked is %v and the kernel has %+v, want nothing of ours", pod.Name, marked, c.truth(pod))
		}
	}
}

// wantQuiet fails if do causes a call of the backend or a patch.
func (c *cluster) wantQuiet(do func()) {
	c.Helper()
	calls, patches := c.calls.Load(), c.patchCount()
	do()
	bubble.Wait()
	calls, patches = c.calls.Load()-calls, c.patchCount()-patches
	if calls != 0 || patches != 0 {
		c.Fatalf("%d backend calls and %d patches, want none", calls, patches)
	}
}

type counted struct {
	backend.Backend
	calls *atomic.Int64
}

// Every attempt and check begins with one of these two.

func (b counted) Resolve(ctx context.Context, pod backend.Pod) (backend.Sandbox, error) {
	b.calls.Add(1)
	return b.Backend.Resolve(ctx, pod)
}

func (b counted) Inspect(ctx context.Context, uid string, sandbox backend.Sandbox) (backend.Report, error) {
	b.calls.Add(1)
	return b.Backend.Inspect(ctx, uid, sandbox)
}

type syncBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *syncBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *syncBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

func forbidden(verb, resource string) error {
	return apierrors.NewForbidden(schema.GroupResource{Resource: resource}, "",
		fmt.Errorf(`User "daemon" cannot %s resource %q in API group "" at the cluster scope`, verb, resource))
}
