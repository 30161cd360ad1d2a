package e2e

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/features"
	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const nextObject = "--object=testdata/next.o"

// restart kills an agent and starts the next. It requires that each pod then has
// as many programs as before, all of them new.
func (n *node) restart(agent *process, pods []*pod, flags ...string) *process {
	n.Helper()
	before := pods[0].programs()
	agent.stop(unix.SIGKILL)
	agent = n.startAgent(flags...)
	for _, p := range pods {
		if now := p.programs(); len(now) != len(before) || slices.ContainsFunc(now, func(id ebpf.ProgramID) bool { return slices.Contains(before, id) }) {
			n.Fatalf("%s went from the programs %v to %v", p.name, before, now)
		}
	}
	return agent
}

func testKillAndUpgrade(n *node) {
	pods := []*pod{n.runPod("a"), n.runPod("b"), n.runPod("c")}
	agent := n.startAgent(withCondition)
	n.awaitEnrolled(pods...)
	n.awaitCondition(corev1.ConditionTrue, pods...)
	eventually(n.T, "the audit log has every patch", func() bool { return len(n.patches()) == 2*len(pods) })
	if got := pods[0].passing(nextIn, nextOut); got != 2 {
		n.Fatalf("the first programs pass %d of the flows that only the next deny", got)
	}

	stop := n.flood(pods...)
	agent = n.restart(agent, pods, withCondition)
	n.restart(agent, pods, withCondition, nextObject, "--inbound=next_in", "--outbound=next_out")
	stop()
	for _, p := range pods {
		if got := p.passing(nextIn, nextOut); got != 0 {
			n.Errorf("%s: %d flows pass that the new programs deny", p.name, got)
		}
	}
	// Any needless patch would come before this pod's two.
	n.awaitCondition(corev1.ConditionTrue, n.runPod("last"))
	for _, patch := range n.patches()[2*len(pods):] {
		if patch.ObjectRef.Name != "last" {
			n.Errorf("after the restarts: %+v", patch)
		}
	}
}

// testRolloutBetweenHooks goes from the arguments of v0.1.0's DaemonSet to today's, and
// back.
func testRolloutBetweenHooks(tcFlags ...string) func(*node) {
	return func(n *node) {
		released := slices.Concat([]string{"--inbound=", "--outbound=", "--xdp=authz_in", "--tc=authz_out"}, tcFlags)
		pods := []*pod{n.runPod("a"), n.runPod("b"), n.runPod("c")}
		if !pods[0].open() {
			n.Fatal("forbidden packets do not pass without programs, so nothing would be tested")
		}
		agent := n.startAgent(released...)
		n.awaitEnrolled(pods...)
		eventually(n.T, "the audit log has every patch", func() bool { return len(n.patches()) == len(pods) })
		wantXDP := func(want bool) {
			for _, p := range pods {
				id, err := p.sandbox.XDP(p.sandbox.Veths[0])
				if err != nil || (id != 0) != want {
					n.Fatalf("%s has the XDP program %d, and the error %v", p.name, id, err)
				}
			}
		}

		stop := n.flood(pods...)
		for range 2 {
			wantXDP(true)
			agent = n.restart(agent, pods, tcFlags...)
			wantXDP(false)
			agent = n.restart(agent, pods, released...)
		}
		agent = n.restart(agent, pods, tcFlags...)
		stop()
		if patches := n.patches(); len(patches) != len(pods) {
			n.Errorf("a pod lost its annotation on the way: %+v", patches)
		}

		agent.stop(unix.SIGTERM)
		n.runContainer(n.cluster.cleaning).wantExit(0, "Nothing is left") // without the agent's flags
		if left := pods[0].programs(); len(left) > 0 {
			n.Errorf("the programs %v are left", left)
		}
	}
}

func testUpgradeWithAControlMap(n *node) {
	if err := features.HaveProgramHelper(ebpf.SchedCLS, asm.FnGetNetnsCookie); err != nil {
		cannotRun(n.T, "a TC program cannot read a namespace's cookie on this kernel: "+err.Error())
	}
	pods := []*pod{n.runPod("a"), n.runPod("b"), n.runPod("c")}
	agent := n.startAgent(nextObject, "--outbound=gated_out")
	if pods[0].passing(smtpOut) != 1 {
		n.Fatal("the program denies without an entry in its control map, so nothing would be tested")
	}
	gated := []string{nextObject, "--outbound=gated_out", "--control-map=enrolled"}
	agent = n.restart(agent, pods, gated...)
	n.awaitEnrolled(pods...)

	stop := n.flood(pods...)
	for range 3 {
		agent = n.restart(agent, pods, gated...)
	}
	stop()
}

func testFailedUpgradeKeepsPodsReady(n *node) {
	web, db := n.runPod("web"), n.runPod("db")
	agent := n.startAgent(withCondition)
	n.awaitEnrolled(web, db)
	n.awaitCondition(corev1.ConditionTrue, web, db)
	agent.stop(unix.SIGKILL)

	broken := filepath.Join(n.TempDir(), "broken.o")
	must(n.T, os.WriteFile(broken, []byte("not an object"), 0o600))
	n.launchAgent("--object="+broken).wantExit(2, "read the object")

	// This version loads, and has room for only one of the pods.
	n.startAgent(withCondition, nextObject, "--inbound=next_in", "--outbound=next_out", "--control-map=room_for_one")
	eventually(n.T, "one pod loses its annotation", func() bool { return web.annotated() != db.annotated() })
	stuck := web
	if web.annotated() {
		stuck = db
	}
	stuck.awaitEvent("the control map is full")
	// A true condition that has to change would be written before this one.
	n.awaitCondition(corev1.ConditionFalse, n.runPod("new"))
	if !stuck.enforced() || stuck.passing(nextIn, nextOut) != 2 || stuck.condition(gateType) != corev1.ConditionTrue {
		n.Errorf("want the old programs and a true condition, and have %v and %q", stuck.programs(), stuck.condition(gateType))
	}
}

func testSecondAgentWaits(n *node) {
	web := n.runPod("web")
	first := n.startAgent()
	n.awaitEnrolled(web)
	second := n.launchAgent(nextObject, "--inbound=next_in", "--outbound=next_out")
	second.awaitOutput("waiting for the pin folder")
	first.stop(unix.SIGTERM)
	if n.awaitReady(second); web.passing(nextIn, nextOut) != 0 {
		n.Error("the second agent's programs do not run")
	}
}

// testTakeOver follows docs/how-to/migrate.md, from a daemon that attached by netlink.
func testTakeOver(n *node) {
	const takeOver = "--take-over=foreign"
	marked := func(name string) *pod {
		p := n.createPod(metav1.ObjectMeta{Name: name, Annotations: map[string]string{markKey: "true"}}).run()
		p.block()
		return p
	}
	web := marked("web")
	version := web.get().ResourceVersion
	agent := n.startAgent(takeOver)
	if agent.stop(unix.SIGTERM); !web.enforced() || web.get().ResourceVersion != version {
		n.Errorf("enforced is %v, after the patches %+v", web.enforced(), n.patches())
	}

	unseen := marked("unseen")
	n.runContainer(n.cluster.cleaning, takeOver).wantExit(0)
	for _, p := range []*pod{web, unseen} {
		if len(p.programs()) > 0 || p.annotated() {
			n.Errorf("%s has the programs %v, and annotated is %v", p.name, p.programs(), p.annotated())
		}
	}
}
