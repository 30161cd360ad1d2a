package network

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"golang.org/x/sys/unix"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel"
)

func (r *rig) wantCoveredOn(report backend.Report, points ...string) {
	r.Helper()
	isCoveredOn := func(h backend.Hook, point string) bool { return h.Point == point && h.Verdict == backend.Covered }
	if !report.Enforced() || !slices.EqualFunc(report.Hooks, points, isCoveredOn) {
		r.Errorf("want the pod enforced, and covered on %v: %+v", points, report)
	}
}

// The other setting is the control: each has the cost that the other avoids.
func TestWhatUserspaceStackGivesAndCosts(t *testing.T) {
	for _, mode := range mechanisms() {
		for _, optIn := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s/%t", mode, optIn), func(t *testing.T) {
				r, pod, other := on(t, routed)
				cfg := kernel.Config{Inbound: r.programs.TC, TCMode: mode, UserspaceStack: optIn, Strict: true}
				points := []string{"tc-ingress"}
				if optIn {
					points = []string{"peer-tc-egress", "tc-ingress"}
				}
				daemon := r.start(cfg)
				r.wantCoveredOn(r.admit(daemon, pod), points...)
				r.must(daemon.Close())
				daemon = r.start(cfg)
				r.wantCoveredOn(r.enforce(daemon, pod), points...)

				r.moveAddressToLoopback(pod)
				if n := r.leakedToAPacketSocket(other, pod); (n == 0) != optIn {
					t.Errorf("before a check, %d forbidden packets reach a packet socket", n)
				}
				r.wantCoveredOn(r.enforce(daemon, pod), "peer-tc-egress", "tc-ingress")
				if n := r.leakedToAPacketSocket(other, pod); n > 0 {
					t.Errorf("after a check, %d forbidden packets reach a packet socket", n)
				}
			})
		}
	}
}

func TestOnlyUserspaceStackPutsInboundAheadOfTheCNIsPolicy(t *testing.T) {
	r, pod, other := on(t, routed)
	r.must(r.node.HostHook(pod.Veths[0].Peer).Egress().AddFilter(r.programs.TC, 2, unix.ETH_P_ALL)) // the CNI's policy
	// The backend cannot see the TC_ACT_OK that a function returns.
	accepts := r.program("accepts",
		asm.Call.Label("verdict").WithSymbol("main"), asm.Return(),
		asm.Mov.Imm(asm.R0, 0).WithSymbol("verdict"), asm.Return())
	for name, c := range map[string]struct {
		cfg   kernel.Config
		leaks int
	}{
		"by default":               {kernel.Config{Inbound: accepts}, 0},
		"opted in, and accepting":  {kernel.Config{Inbound: accepts, UserspaceStack: true}, burst},
		"opted in, and handing on": {kernel.Config{Inbound: r.returning("hands_on", -1), UserspaceStack: true}, 0},
	} {
		daemon := r.start(c.cfg)
		r.admit(daemon, pod)
		if n := r.leaked(other, pod); n != c.leaks {
			t.Errorf("%s: %d packets get past the CNI's policy, want %d", name, n, c.leaks)
		}
		r.optOut(daemon, pod)
	}
}

func TestTheRemedyForAStackInUserSpaceSaysWhatItDoes(t *testing.T) {
	r, pod, other := on(t, redirected(asm.FnRedirectPeer))
	r.moveAddressToLoopback(pod)
	for _, c := range []struct {
		xdp    *ebpf.Program
		mode   kernel.XDPMode
		advice string
		leaks  int
	}{
		{nil, "", "add an XDP program in generic mode", burst},
		{r.programs.XDP, kernel.XDPDriver, "set XDPMode to generic", burst},
		{r.programs.XDP, kernel.XDPGeneric, "each see what the other may miss; no hook", 0},
	} {
		cfg := kernel.Config{Inbound: r.programs.TC, XDP: c.xdp, XDPMode: c.mode}
		daemon := r.start(cfg)
		hooks := r.enforce(daemon, pod).Hooks
		if n, onPeer := r.leakedToAPacketSocket(other, pod), hooks[len(hooks)-2]; n != c.leaks || !strings.Contains(onPeer.Cause, c.advice) {
			t.Errorf("%d forbidden packets pass %+v, want %d and %q", n, onPeer, c.leaks, c.advice)
		}
		r.must(daemon.Close())

		cfg.Strict = true
		daemon = r.start(cfg)
		report, err := r.enroll(daemon, pod)
		r.wantBypassed(report, err, c.advice, "Strict refuses the pod in any case")
		r.optOut(daemon, pod)
	}
}
