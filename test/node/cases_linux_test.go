package node

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// Each case starts and ends with a ready agent, but for the last.

// runProbe starts a pod, and watches it until after the agent has annotated it.
func (c *trial) runProbe(pod *corev1.Pod) {
	c.Helper()
	c.createPod(pod)
	c.awaitAnnotation(pod.Name)
	c.watch(pod.Name)
}

func newPod(c *trial) {
	c.runProbe(probePod("new"))
}

func initContainer(c *trial) {
	pod := probePod("after-init")
	pod.Spec.InitContainers = []corev1.Container{probeContainer("init", "300ms")}
	// Only the init container sends, so that it is what leaks in the control.
	pod.Spec.Containers = []corev1.Container{{Name: "idle", Image: pauseImage}}
	pod.Spec.TerminationGracePeriodSeconds = new(int64)
	c.createPod(pod)
	eventually(c.T, "the init container has ended", func() bool {
		return c.findPod(podNamespace, pod.Name).Status.Phase == corev1.PodRunning
	})
}

func shortJob(c *trial) {
	pod := probePod("job")
	pod.Spec.Containers = []corev1.Container{probeContainer("job", "300ms")}
	c.createJob(pod)
	c.node.awaitJob(c.T, podNamespace, "job")
}

func staticPod(c *trial) {
	mirror := c.createStaticPod(probePod("static"))
	c.awaitAnnotation(mirror)
	c.watch("static")
}

func staticPodWithoutMirror(c *trial) {
	pod := probePod("no-mirror")
	pod.Namespace = noMirrorNamespace
	name := c.createStaticPod(pod)
	c.watch("no-mirror")
	if c.findPod(noMirrorNamespace, name) != nil {
		c.Error("the pod has a mirror")
	}
}

func killedSandbox(c *trial) {
	c.runProbe(probePod("killed"))
	c.beginCount()

	c.node.sh(c.T, `ctr="ctr --namespace k8s.io"
		sandbox=$($ctr containers list --quiet 'labels."io.kubernetes.pod.name"==killed,labels."io.cri-containerd.kind"==sandbox')
		$ctr tasks kill --signal SIGKILL "$sandbox"`)
	eventually(c.T, "the probe runs in a new sandbox", func() bool {
		runs := c.runsOf("killed")
		return len(runs) > 1 && runs[0].IP != runs[1].IP
	})
	c.watch("killed")
}

func agentDown(c *trial) {
	began := time.Now()
	c.node.deleteAgent(c.T)
	c.createPod(probePod("agent-down"))
	c.awaitStartAttempt("agent-down", "agent-down", began)

	c.node.deployAgent(c.T)
	c.node.awaitAgent(c.T)
	c.awaitAnnotation("agent-down")
	c.watch("agent-down")
}

// agentUpgraded has one pod that runs all through the roll-out, and one that is created
// between the two agents.
func agentUpgraded(c *trial) {
	c.runProbe(probePod("before-upgrade"))
	c.beginCount()

	old := c.node.agentPods(c.T)[0].UID
	c.node.kubectl(c.T, nil, "set", "image", "daemonset/"+agentName, "*="+nextImage, "--namespace="+agentName)
	eventually(c.T, "the old agent is gone", func() bool {
		return !slices.ContainsFunc(c.node.agentPods(c.T), func(pod corev1.Pod) bool { return pod.UID == old })
	})
	c.runProbe(probePod("during-upgrade"))
	c.node.awaitAgent(c.T)
	c.watch("before-upgrade")
}

// agentRestartedWithoutMirror has a pod of which no API server can tell the new agent.
func agentRestartedWithoutMirror(c *trial) {
	staticPodWithoutMirror(c)
	c.beginCount()

	c.node.kubectl(c.T, nil, "rollout", "restart", "daemonset/"+agentName, "--namespace="+agentName)
	c.node.awaitAgent(c.T)
	c.watch("no-mirror")
}

// powerCut makes the agent late by taking its image away, until the kubelet has tried
// to start both pods without it.
func powerCut(c *trial) {
	mirror := c.createStaticPod(probePod("power-cut-static"))
	c.runProbe(probePod("power-cut"))
	c.awaitAnnotation(mirror)
	c.watch("power-cut-static")

	const ctrImages, hiddenImage = "ctr --namespace k8s.io images", "registry.example/hidden:dev"
	image := c.node.daemonSet(c.T).Spec.Template.Spec.Containers[0].Image
	c.node.sh(c.T, fmt.Sprintf("%[1]s tag %[2]s %[3]s; %[1]s remove %[2]s", ctrImages, image, hiddenImage))
	c.beginCount()

	c.node.cutPower()
	cut := time.Now()
	c.node.boot(c.T)
	c.awaitStartAttempt("power-cut", "power-cut", cut)
	c.awaitStartAttempt(mirror, "power-cut-static", cut)
	if c.agentRuns() {
		c.Fatal("the agent is not late")
	}

	c.node.sh(c.T, fmt.Sprintf("%s tag %s %s", ctrImages, hiddenImage, image))
	// The pod's status may still be the one from before the cut.
	eventually(c.T, "the agent runs", c.agentRuns)
	c.node.awaitAgent(c.T)
	c.watch("power-cut")
	c.watch("power-cut-static")
}

func (c *trial) agentRuns() bool { return c.node.sh(c.T, "pidof podenroll || true") != "" }

// uninstalled shows that nothing is left to hold a pod, or to enforce it.
func uninstalled(c *trial) {
	if c.node.gate == nriGate {
		c.node.dropNRIRequirement(c.T)
	}
	c.node.deleteAgent(c.T)
	if c.node.gate == cniGate && c.node.leftovers(c.T) == "" {
		c.Error("the gate's files are not found even before the uninstall")
	}
	c.node.runUninstall(c.T)
	if left := c.node.leftovers(c.T); left != "" {
		c.Errorf("the uninstall has left:\n%s", left)
	}
	c.createPod(probePod("uninstalled"))
	c.watch("uninstalled")
	if c.agentRuns() {
		c.Error("an agent runs")
	}
}
