package node

import (
	"errors"
	"flag"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var keep = flag.Duration("keep", 0, "keep each node that long after its cases, to look around on it")

const (
	// Both namespaces opt in. The API server refuses the probe's pods in the second, so
	// a static pod gets no mirror there.
	podNamespace      = "shop"
	noMirrorNamespace = "restricted"
)

// node is a machine with a control plane of its own, and the agent deployed.
type node struct {
	*cluster
	*vm
	gate gate
	logs string
}

// newNode starts the control plane, and leaves the machine off.
func newNode(t *testing.T, g gate) *node {
	n := &node{gate: g, logs: filepath.Join(prepared, "logs", g.name)}
	must(t, os.RemoveAll(n.logs))
	must(t, os.MkdirAll(n.logs, 0o755))
	t.Logf("the logs are in %s", n.logs)

	n.cluster = startCluster(t, n.logs)
	n.vm = newVM(t, n.cluster, n.logs, g.nodeFiles(t))
	n.kubectl(t, nil, "apply", "--filename=testdata/namespaces.yaml", "--filename="+deployFile("rbac.yaml"), "--filename="+deployFile("admission-policy.yaml"))
	n.deployAgent(t)
	return n
}

// boot returns once the kubelet has told the API server of this boot. Until then the
// Node object may be Ready from the last.
func (n *node) boot(t *testing.T) {
	t.Helper()
	n.powerOn(t)
	bootID := n.sh(t, "cat /proc/sys/kernel/random/boot_id")
	eventually(t, "the node is Ready", func() bool {
		n.qemu.requireRunning(t)
		object, err := n.admin.CoreV1().Nodes().Get(t.Context(), nodeName, metav1.GetOptions{})
		return err == nil && object.Status.NodeInfo.BootID == bootID && isReady(object)
	})
}

func isReady(object *corev1.Node) bool {
	for _, condition := range object.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			return condition.Status == corev1.ConditionTrue
		}
	}
	return false
}

// saveLogs fetches what is needed to understand a run. A machine that has died has only
// its console's log.
func (n *node) saveLogs(t *testing.T) {
	for name, script := range map[string]string{
		"kubelet.log":    "cat /var/log/kubelet.log",
		"containerd.log": "cat /var/log/containerd.log",
		"agent.log":      `cat /var/log/agents/* | tr -d '\000' | sort -s -k1,1`, // a power cut leaves zeros
		"guest.log":      "cat /var/log/guest.log",
		"pods.log":       `find /var/log/pods -type f -exec tail -v -n +1 {} +`,
	} {
		output, err := n.request(http.MethodPost, "/sh", script)
		if err != nil {
			t.Logf("no %s: %v", name, err)
		}
		writeFile(t, filepath.Join(n.logs, name), output)
	}
	events := n.kubectl(t, nil, "get", "events", "--all-namespaces", "--sort-by=.metadata.creationTimestamp")
	writeFile(t, filepath.Join(n.logs, "events.log"), []byte(events))
}

// linger keeps the node for as long as -keep asks.
func (n *node) linger(t *testing.T) {
	if *keep == 0 {
		return
	}
	marker := filepath.Join(n.logs, "keep")
	writeFile(t, marker, nil)
	t.Logf("the node is kept for %v:\n  %s --kubeconfig=%s get pods -A\n  curl --data-binary 'ps' %s\n  rm %s # ends it sooner",
		*keep, program("kubectl"), n.kubeconfig(), n.url("/sh"), marker)
	poll, limit := time.NewTicker(time.Second), time.After(*keep)
	defer poll.Stop()
	for {
		select {
		case <-limit:
			return
		case <-poll.C:
		}
		if _, err := os.Stat(marker); errors.Is(err, fs.ErrNotExist) {
			return
		}
	}
}
