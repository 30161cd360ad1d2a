package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func testLabelAndUnlabel(n *node) {
	n.labelNamespace(modeKey, "null")
	web, db := n.runPod("web"), n.runPod("db")
	out := n.createPod(metav1.ObjectMeta{Name: "out", Labels: map[string]string{modeKey: "none"}}).run()
	version := out.get().ResourceVersion
	agent := n.startAgent(withCondition)
	if !web.open() || web.annotated() {
		n.Fatal("a pod is enrolled before anything is labelled")
	}
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", agent.cmd.Process.Pid))
	must(n.T, err)
	if want := fmt.Sprintf("CapEff:\t%016x", 1<<unix.CAP_NET_ADMIN|1<<unix.CAP_NET_BROADCAST|1<<unix.CAP_SYS_ADMIN|1<<unix.CAP_SYS_PTRACE); !strings.Contains(string(status), want) {
		n.Errorf("the agent runs with other capabilities than the DaemonSet's:\n%s", status)
	}

	n.labelNamespace(modeKey, `"enforce"`)
	n.awaitEnrolled(web, db)
	n.awaitCondition(corev1.ConditionTrue, web, db)
	if !out.open() || len(out.programs()) > 0 {
		n.Error("the opted-out pod has programs")
	}

	n.labelNamespace(modeKey, "null")
	for _, p := range []*pod{web, db} {
		if eventually(n.T, p.name+" is not annotated", func() bool { return !p.annotated() }); !p.open() || len(p.programs()) > 0 {
			n.Errorf("%s lost its annotation before its programs", p.name)
		}
	}
	n.awaitCondition("", web, db)
	if status := agent.stop(unix.SIGTERM); status != 0 || out.get().ResourceVersion != version || len(n.patches()) > 8 {
		n.Errorf("exit status %d; the opted-out pod went from version %s to %s; %d patches, want 4 a pod", status, version, out.get().ResourceVersion, len(n.patches()))
	}
}

func testRebootWithABlockedAttach(n *node) {
	fine, stuck := n.runPod("fine"), n.runPod("stuck")
	agent := n.startAgent(withCondition, withXDP)
	n.awaitEnrolled(fine, stuck)
	n.awaitCondition(corev1.ConditionTrue, fine, stuck)

	agent.stop(unix.SIGKILL)
	must(n.T, n.kernel.Reset())
	version := fine.run().get().ResourceVersion
	unblock := stuck.run().block()
	if !stuck.annotated() || !stuck.open() {
		n.Fatal("the reboot should have left a false annotation")
	}
	n.startAgent(withCondition, withXDP)
	eventually(n.T, "the blocked pod loses its annotation", func() bool { return !stuck.annotated() })
	n.awaitCondition(corev1.ConditionFalse, stuck)
	stuck.awaitEvent("1x Warning EnrollmentFailed: xdp.attach failed, and will be retried: eth0: another program holds the hook")
	n.awaitEnrolled(fine)

	unblock() // which the API server hears nothing of
	n.awaitEnrolled(stuck)
	n.awaitCondition(corev1.ConditionTrue, stuck)
	stuck.awaitEvent("1x Normal EnrollmentRecovered")
	if got := fine.get().ResourceVersion; got != version || fine.events() != "" {
		n.Errorf("the other pod went from version %s to %s, with the Events %q", version, got, fine.events())
	}
}

func testStaticPod(n *node) {
	meta := metav1.ObjectMeta{Name: "static", Annotations: map[string]string{corev1.MirrorPodAnnotationKey: "5f0c1d2e3a4b5c6d7e8f9a0b1c2d3e4f"}}
	static := n.createPod(meta).run()
	unblock := static.block()
	n.startAgent(withXDP)
	static.awaitEvent("EnrollmentFailed")
	unblock()
	n.awaitEnrolled(static)

	stop := n.flood(static)
	static.deleteObject()
	n.createPod(meta)
	eventually(n.T, "the new mirror is annotated", static.annotated)
	stop()
}

// testSameName lets the client's rate limiter hold patches back until their pods
// have been replaced.
func testSameName(via string) func(*node) {
	return func(n *node) {
		if via != "pods/status" {
			n.cluster.movePatch(n.T, "pods/status", via)
			defer n.cluster.movePatch(n.T, via, "pods/status")
		}
		var pods []*pod
		for i := range 6 {
			pods = append(pods, n.runPod(fmt.Sprint("web-", i)))
		}
		n.startAgent("--api-qps=1", "--patch-via="+via)
		versions := map[*pod]string{}
		for _, p := range pods {
			p.deleteObject()
			successor := n.createPod(metav1.ObjectMeta{Name: p.name}) // wanted, and without a sandbox
			versions[successor] = successor.get().ResourceVersion
		}
		// Its patch queues behind all of theirs.
		n.awaitEnrolled(n.runPod("last"))

		refused := slices.DeleteFunc(n.patches(), func(r request) bool { return r.ResponseStatus.Code != 422 })
		if n.Logf("the server refused %d patches for their UID", len(refused)); len(refused) == 0 {
			n.Errorf("no patch reached a successor, so nothing was tested: %+v", n.patches())
		}
		for successor, version := range versions {
			if got := successor.get(); got.ResourceVersion != version {
				n.Errorf("%s was changed, and has the annotations %v", got.Name, got.Annotations)
			}
		}
	}
}

func testUninstall(n *node) {
	web, deleted := n.runPod("web"), n.runPod("deleted")
	agent := n.startAgent(withCondition, "--control-map=enrolled", nextObject)
	n.awaitEnrolled(web, deleted)
	n.awaitCondition(corev1.ConditionTrue, web)
	n.runContainer(n.cluster.cleaning, "--timeout=100ms").wantExit(2, "another daemon is using the pin folder")
	if status := agent.stop(unix.SIGTERM); status != 0 || !web.enforced() || !web.annotated() {
		n.Fatalf("SIGTERM gave the exit status %d, or undid something", status)
	}
	deleted.deleteObject()

	for range 2 {
		n.runContainer(n.cluster.cleaning, withCondition).wantExit(0, "Nothing is left on "+n.name)
		for _, p := range []*pod{web, deleted} {
			if !p.open() || len(p.programs()) > 0 {
				n.Errorf("%s still has the programs %v", p.name, p.programs())
			}
		}
		if _, err := os.Stat(n.pinPath()); !os.IsNotExist(err) || web.annotated() || web.condition(gateType) != "" {
			n.Errorf("the pin folder: %v; annotated is %v, and the condition %q", err, web.annotated(), web.condition(gateType))
		}
	}
}

func testEmbeddingExample(n *node) {
	web := n.runPod("web")
	kubeconfig := n.cluster.kubeconfig(n.T, n.cluster.token(n.T, "podenroll", "podenroll"))
	daemon := start(n.T, nil, []string{"KUBECONFIG=" + kubeconfig, "NODE_NAME=" + n.name, "PIN_PATH=" + n.pinPath()}, filepath.Join(n.cluster.bin, "authz"))
	n.labelNamespace("example.com/authz", `"on"`)
	eventually(n.T, "the pod is annotated", func() bool { return web.get().Annotations["example.com/authz"] == "enforced" })
	if status := daemon.stop(unix.SIGTERM); status != 0 || !web.enforced() {
		n.Errorf("exit status %d, and enforced is %v", status, web.enforced())
	}
}
