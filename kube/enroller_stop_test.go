package kube

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	clientfake "k8s.io/client-go/kubernetes/fake"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/internal/bubble"
)

// hangingClient makes one kind of request about pods hang, whatever its context
// says, until the test ends.
type hangingClient struct {
	*clientfake.Clientset
	request  string
	hanging  atomic.Int64
	released chan struct{}
}

func (c *cluster) hang(request string) *hangingClient {
	client := &hangingClient{Clientset: c.client, request: request, released: make(chan struct{})}
	c.config.Client = client
	c.Cleanup(func() { close(client.released) })
	return client
}

func (h *hangingClient) hangOn(request string) {
	if request == h.request {
		h.hanging.Add(1)
		<-h.released
	}
}

func (h *hangingClient) CoreV1() typedcorev1.CoreV1Interface {
	return hangingCore{h.Clientset.CoreV1(), h}
}

type hangingCore struct {
	typedcorev1.CoreV1Interface
	client *hangingClient
}

func (h hangingCore) Pods(namespace string) typedcorev1.PodInterface {
	return hangingPods{h.CoreV1Interface.Pods(namespace), h.client}
}

type hangingPods struct {
	typedcorev1.PodInterface
	client *hangingClient
}

func (h hangingPods) List(ctx context.Context, options metav1.ListOptions) (*corev1.PodList, error) {
	h.client.hangOn("list")
	return h.PodInterface.List(ctx, options)
}

func (h hangingPods) Watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	if options.AllowWatchBookmarks {
		h.client.hangOn("the informer's watch")
	} else {
		h.client.hangOn("the probe's watch")
	}
	return h.PodInterface.Watch(ctx, options)
}

func (h hangingPods) Patch(ctx context.Context, name string, kind types.PatchType, data []byte, options metav1.PatchOptions, subresources ...string) (*corev1.Pod, error) {
	h.client.hangOn("patch")
	if len(subresources) > 0 {
		h.client.hangOn("patch status")
	}
	return h.PodInterface.Patch(ctx, name, kind, data, options, subresources...)
}

// begin starts Run or Uninstall. The function that it returns cancels the call,
// and fails the test unless the call returns within the limit.
func (c *cluster) begin(call func(context.Context) error) (cancelWithin func(limit time.Duration) error) {
	ctx, cancel := context.WithCancel(c.Context())
	done := make(chan error, 1)
	go func() { done <- call(ctx) }()
	c.advance(20 * time.Millisecond) // the informers are polled for their sync
	return func(limit time.Duration) error {
		c.Helper()
		cancel()
		c.advance(limit)
		select {
		case err := <-done:
			return err
		default:
			c.Fatalf("still running %v after the cancel", limit)
			return nil
		}
	}
}

func TestRunStopsThoughARequestIgnoresItsContext(t *testing.T) {
	// With "patch" the machine has a call to wait for too. The waits must not add up.
	for _, request := range []string{"list", "the probe's watch", "the informer's watch", "patch status", "patch"} {
		t.Run(request, func(t *testing.T) {
			inCluster(t, func(c *cluster) {
				c.config.Condition = gateType
				c.addPod("on", "web")
				client := c.hang(request)
				c.build("v1")
				cancelWithin := c.begin(c.enroller.Run)
				if client.hanging.Load() == 0 {
					c.Fatal("no request hangs")
				}
				c.must(cancelWithin(time.Second))
				if log := c.log.String(); !strings.Contains(log, "stopping without waiting") {
					c.Errorf("the log does not tell of it:\n%s", log)
				}
			})
		})
	}
}

func TestUninstallStopsThoughARequestIgnoresItsContext(t *testing.T) {
	for _, request := range []string{"list", "patch status"} {
		t.Run(request, func(t *testing.T) {
			inCluster(t, func(c *cluster) {
				c.config.Condition = gateType
				c.addPod("on", "web", func(pod *corev1.Pod) {
					pod.Status.Conditions = []corev1.PodCondition{{Type: gateType, Status: corev1.ConditionTrue}}
				})
				client := c.hang(request)
				c.build("v1")
				cancelWithin := c.begin(c.enroller.Uninstall)
				if client.hanging.Load() == 0 {
					c.Fatal("no request hangs")
				}
				if err := cancelWithin(time.Second); !errors.Is(err, context.Canceled) {
					c.Errorf("Uninstall returned %v", err)
				}
			})
		})
	}
}

func TestRunStopsAtOnceIfNothingHangs(t *testing.T) {
	inCluster(t, func(c *cluster) {
		c.config.Condition = gateType
		c.addPod("on", "web")
		c.build("v1")
		c.must(c.begin(c.enroller.Run)(0))
	})
}

// lateInformer is a daemon's informer that has synced, and hangs when its handler
// is to be removed. The test delivers its events.
type lateInformer struct {
	cache.SharedInformer
	handler  cache.ResourceEventHandler
	released chan struct{}
}

func (c *cluster) lateInformer() *lateInformer {
	informer := &lateInformer{released: make(chan struct{})}
	c.Cleanup(func() { close(informer.released) })
	return informer
}

func (l *lateInformer) AddEventHandler(handler cache.ResourceEventHandler) (cache.ResourceEventHandlerRegistration, error) {
	l.handler = handler
	return syncedRegistration{}, nil
}

func (l *lateInformer) RemoveEventHandler(cache.ResourceEventHandlerRegistration) error {
	<-l.released
	return nil
}

type syncedRegistration struct {
	cache.ResourceEventHandlerRegistration
}

func (syncedRegistration) HasSynced() bool { return true }

func TestALateInformerDoesNotFeedTheMachine(t *testing.T) {
	inCluster(t, func(c *cluster) {
		pods, namespaces := c.lateInformer(), c.lateInformer()
		c.config.Pods, c.config.Namespaces = pods, namespaces
		c.build("v1")
		cancelWithin := c.begin(c.enroller.Run)
		early, late := c.addPod("on", "early"), c.addPod("on", "late")
		namespaces.handler.OnAdd(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "on", Labels: optIn}}, false)
		pods.handler.OnAdd(early, false)
		bubble.Wait()
		c.wantEnrolled(early)

		c.must(cancelWithin(time.Second))
		pods.handler.OnAdd(late, false)
		if _, known := c.enroller.Machine().Status(kubeletUID(late)); known {
			c.Error("the machine was told of a pod after Run had returned")
		}
		namespaces.handler.OnDelete(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "on"}})
		if intent := c.status(early).Pod.Intent; intent != fsm.Wanted {
			c.Errorf("the intent became %v after Run had returned", intent)
		}
	})
}

// The pods that a late informer delivers are dropped, so the list is not complete.
func TestALateProbeDoesNotDeclareThePodListComplete(t *testing.T) {
	inCluster(t, func(c *cluster) {
		c.config.Pods, c.config.Namespaces = c.lateInformer(), c.lateInformer()
		client := c.hang("list")
		c.build("v1")
		c.must(c.begin(c.enroller.Run)(time.Second))

		client.released <- struct{}{}
		bubble.Wait()
		if c.enroller.Machine().Stats().Synced {
			c.Error("the machine was declared synced after Run had returned")
		}
	})
}
