package clustertest

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podenroll/podenroll/examples/internal/nodetest"
)

func TestAWatchHasTheChangesSinceItsList(t *testing.T) {
	cluster := New(t)
	pods := cluster.Client.CoreV1().Pods(metav1.NamespaceAll)
	cluster.Create("listed", nil)
	_, err := pods.List(t.Context(), metav1.ListOptions{})
	nodetest.Must(t, err)
	cluster.Create("between", nil)
	watcher, err := pods.Watch(t.Context(), metav1.ListOptions{})
	nodetest.Must(t, err)
	defer watcher.Stop()
	cluster.Create("after", nil)

	if first := (<-watcher.ResultChan()).Object.(*corev1.Pod); first.Name != "between" {
		t.Errorf("the watch begins with the pod %q, want the one made between the requests", first.Name)
	}
}
