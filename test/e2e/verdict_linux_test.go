package e2e

import (
	"strings"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/podenroll/podenroll/internal/testnet"
)

// testVerdicts follows an operator from a doubt about XDP, under a CNI with a program on
// the host, to its remedy.
func testVerdicts(n *node) {
	web := n.runPod("web")
	cni, err := testnet.PassProgram(ebpf.SchedCLS, "cni")
	must(n.T, err)
	defer cni.Close()
	must(n.T, n.kernel.HostHook(web.sandbox.Veths[0].Peer).AddFilter(cni, 2, unix.ETH_P_ALL))
	const cause = `"cni" runs on the host, and could redirect packets past this hook: use --inbound`
	wantShown := func(texts ...string) {
		n.Helper()
		doctor := n.cluster.agent
		doctor.Args = []string{"doctor"}
		checks := n.runContainer(doctor)
		checks.awaitOutput(texts[0])
		_, exposition := n.fetch("/metrics")
		shown := n.podenroll("status") + exposition
		for _, text := range texts[1:] {
			if !strings.Contains(shown, text) {
				n.Errorf("no %q in:\n%s", text, shown)
			}
		}
	}

	agent := n.startAgent("--inbound=", withXDP)
	n.awaitEnrolled(web)
	web.awaitEvent("1x Warning EnforcementDoubtful: The programs are attached, but packets could get past them: eth0: xdp: " + cause)
	wantShown("doubtful in verdicts/web: xdp: "+cause, "doubtful: eth0: xdp: "+cause, "podenroll_doubtful_pods 1")

	agent.stop(unix.SIGTERM)
	agent = n.startAgent("--inbound=", withXDP, "--strict")
	web.awaitEvent("xdp.attach failed, and will be retried: eth0: under --strict, a doubt counts as if packets bypass the program: " + cause)
	eventually(n.T, "the pod loses its annotation", func() bool { return !web.annotated() })

	agent.stop(unix.SIGTERM)
	n.startAgent("--strict")
	n.awaitEnrolled(web)
	wantShown("hooks covered: 2", "podenroll_doubtful_pods 0")
}
