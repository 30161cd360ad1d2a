package node

import (
	"bytes"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// agentName is that of the DaemonSet and of its namespace.
const agentName = "podenroll"

func (n *node) deployAgent(t *testing.T) {
	t.Helper()
	n.kubectl(t, n.gate.manifest(t), "apply", "--filename=-")
}

func (n *node) daemonSet(t *testing.T) *appsv1.DaemonSet {
	t.Helper()
	set, err := n.admin.AppsV1().DaemonSets(agentName).Get(t.Context(), agentName, metav1.GetOptions{})
	must(t, err)
	return set
}

func (n *node) agentPods(t *testing.T) []corev1.Pod {
	t.Helper()
	list, err := n.admin.CoreV1().Pods(agentName).List(t.Context(), metav1.ListOptions{LabelSelector: "app.kubernetes.io/name=" + agentName})
	must(t, err)
	return list.Items
}

// awaitAgent waits until the DaemonSet's current version is ready.
func (n *node) awaitAgent(t *testing.T) {
	t.Helper()
	eventually(t, "the agent is ready", func() bool {
		set := n.daemonSet(t)
		return set.Status.ObservedGeneration == set.Generation && set.Status.UpdatedNumberScheduled == 1 && set.Status.NumberReady == 1
	})
	n.keepAgentLogs(t)
}

// keepAgentLogs gives each log of the agent a second name, since the kubelet removes the
// first with the pod.
func (n *node) keepAgentLogs(t *testing.T) {
	t.Helper()
	n.sh(t, `mkdir -p /var/log/agents
		for log in /var/log/pods/podenroll_*/agent/*.log; do ln -f "$log" "/var/log/agents/$(stat -c %i "$log").log"; done`)
}

func (n *node) deleteAgent(t *testing.T) {
	t.Helper()
	n.kubectl(t, nil, "delete", "daemonset", agentName, "--namespace="+agentName)
	eventually(t, "the agent's pod is gone", func() bool { return len(n.agentPods(t)) == 0 })
}

// runUninstall runs the shipped Job, as its comment tells.
func (n *node) runUninstall(t *testing.T) {
	t.Helper()
	manifest := bytes.ReplaceAll(readFile(t, deployFile("uninstall.yaml")), []byte("THE_NODE"), []byte(nodeName))
	job := strings.TrimSpace(n.kubectl(t, manifest, "create", "--filename=-", "--output=jsonpath={.metadata.name}"))
	n.awaitJob(t, agentName, job)
}

// leftovers lists the node's pins, and the CNI's files that are or name the agent's.
func (n *node) leftovers(t *testing.T) string {
	t.Helper()
	return n.sh(t, `find /sys/fs/bpf /etc/cni /opt/cni -name '*podenroll*'; grep -rl podenroll /etc/cni || true`)
}

func (n *node) awaitJob(t *testing.T, namespace, name string) {
	t.Helper()
	eventually(t, "the Job "+name+" has succeeded", func() bool {
		job, err := n.admin.BatchV1().Jobs(namespace).Get(t.Context(), name, metav1.GetOptions{})
		must(t, err)
		return job.Status.Succeeded > 0
	})
}
