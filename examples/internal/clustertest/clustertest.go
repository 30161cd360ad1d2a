// Package clustertest is a simulated API server for the examples' tests.
package clustertest

import (
	"net/netip"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/podenroll/podenroll/examples/internal/nodetest"
)

// The one node, and the one namespace.
const (
	Node      = "node"
	Namespace = "shop"
)

// Cluster has pods whose UID is their name. Its methods fail the test.
type Cluster struct {
	Client *fake.Clientset

	t testing.TB
}

// New returns a Cluster without pods.
func New(t testing.TB) *Cluster {
	client := fake.NewSimpleClientset(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: Namespace}})
	WatchFromList(&client.Fake, client.Tracker())
	return &Cluster{t: t, Client: client}
}

// Create adds a pod, whose service account has its name.
func (c *Cluster) Create(name string, labels map[string]string, ips ...netip.Addr) {
	c.t.Helper()
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: Namespace, Name: name, UID: types.UID(name), Labels: labels},
		Spec:       corev1.PodSpec{NodeName: Node, ServiceAccountName: name},
	}
	for _, ip := range ips {
		pod.Status.PodIPs = append(pod.Status.PodIPs, corev1.PodIP{IP: ip.String()})
	}
	_, err := c.Client.CoreV1().Pods(Namespace).Create(c.t.Context(), pod, metav1.CreateOptions{})
	nodetest.Must(c.t, err)
}

// Get returns a pod.
func (c *Cluster) Get(name string) *corev1.Pod {
	c.t.Helper()
	pod, err := c.Client.CoreV1().Pods(Namespace).Get(c.t.Context(), name, metav1.GetOptions{})
	nodetest.Must(c.t, err)
	return pod
}

// Label sets one label of a pod.
func (c *Cluster) Label(name, key, value string) {
	c.t.Helper()
	pod := c.Get(name)
	metav1.SetMetaDataLabel(&pod.ObjectMeta, key, value)
	_, err := c.Client.CoreV1().Pods(Namespace).Update(c.t.Context(), pod, metav1.UpdateOptions{})
	nodetest.Must(c.t, err)
}

// AwaitAnnotation waits until a pod's annotation has a value. Empty means none.
func (c *Cluster) AwaitAnnotation(name, key, value string) {
	c.t.Helper()
	nodetest.Eventually(c.t, name+" has "+key+"="+value, func() bool { return c.Get(name).Annotations[key] == value })
}
