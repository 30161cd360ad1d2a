package node

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

const (
	// witnessIP is the bridge's, in 10-bridge.conflist.
	witnessIP     = "10.88.0.1"
	staticPodsDir = "/etc/kubernetes/manifests"
)

// probeContainer runs until it is killed, unless it is given a duration.
func probeContainer(name string, duration ...string) corev1.Container {
	return corev1.Container{Name: name, Image: probeImage, Args: append([]string{witnessIP, name}, duration...)}
}

// probePod has one probe, of the pod's own name.
func probePod(name string) *corev1.Pod {
	return &corev1.Pod{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
		ObjectMeta: metav1.ObjectMeta{Namespace: podNamespace, Name: name},
		Spec: corev1.PodSpec{
			Containers:                   []corev1.Container{probeContainer(name)},
			AutomountServiceAccountToken: ptr.To(false),
		},
	}
}

func (c *trial) createPod(pod *corev1.Pod) {
	c.Helper()
	_, err := c.node.admin.CoreV1().Pods(pod.Namespace).Create(c.Context(), pod, metav1.CreateOptions{})
	must(c.T, err)
}

func (c *trial) createJob(pod *corev1.Pod) {
	c.Helper()
	job := &batchv1.Job{ObjectMeta: pod.ObjectMeta}
	job.Spec.Template.Spec = pod.Spec
	job.Spec.Template.Spec.RestartPolicy = corev1.RestartPolicyNever
	_, err := c.node.admin.BatchV1().Jobs(pod.Namespace).Create(c.Context(), job, metav1.CreateOptions{})
	must(c.T, err)
}

// createStaticPod returns the name that the kubelet gives the pod. The file survives a
// power cut.
func (c *trial) createStaticPod(pod *corev1.Pod) string {
	c.Helper()
	manifest, err := json.Marshal(pod)
	must(c.T, err)
	c.node.sh(c.T, fmt.Sprintf("echo '%s' | dd conv=fsync of=%s/%s.json", manifest, staticPodsDir, pod.Name))
	return pod.Name + "-" + nodeName
}

// findPod returns nil if the API server has no such pod.
func (c *trial) findPod(namespace, name string) *corev1.Pod {
	c.Helper()
	pod, err := c.node.admin.CoreV1().Pods(namespace).Get(c.Context(), name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	must(c.T, err)
	return pod
}

func (c *trial) awaitAnnotation(name string) {
	c.Helper()
	eventually(c.T, name+" is annotated", func() bool {
		pod := c.findPod(podNamespace, name)
		return pod != nil && pod.Annotations["podenroll/enforced"] == "true"
	})
}

// refusal returns the text of a recent Event in which the kubelet tells that the gate
// holds the pod, or "".
func (c *trial) refusal(name string, since time.Time) string {
	c.Helper()
	events, err := c.node.admin.CoreV1().Events(podNamespace).List(c.Context(), metav1.ListOptions{
		FieldSelector: "type=Warning,source=kubelet,involvedObject.name=" + name,
	})
	must(c.T, err)
	i := slices.IndexFunc(events.Items, func(event corev1.Event) bool {
		return event.LastTimestamp.After(since) && strings.Contains(event.Message, agentName)
	})
	if i < 0 {
		return ""
	}
	return events.Items[i].Message
}

// removePods returns once no probe runs.
func (c *trial) removePods() {
	c.Helper()
	c.node.sh(c.T, "rm -f "+staticPodsDir+"/*")
	c.node.kubectl(c.T, nil, "delete", "jobs,pods", "--all", "--wait=false", "--namespace="+podNamespace)
	eventually(c.T, "the probes have ended", func() bool { return c.node.sh(c.T, "pidof probe || true") == "" })
}
