package network

import (
	"errors"
	"fmt"
	"testing"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel"
	"github.com/podenroll/podenroll/internal/testnet"
)

// field is one way to configure a program.
type field struct {
	name    string
	inbound bool
	set     func(*kernel.Config, *testnet.Programs)
	// chosen tells that the backend picks its hook.
	chosen bool
}

func xdpIn(mode kernel.XDPMode) func(*kernel.Config, *testnet.Programs) {
	return func(c *kernel.Config, p *testnet.Programs) { c.XDP, c.XDPMode = p.XDP, mode }
}

var fields = []field{
	{"Inbound", true, func(c *kernel.Config, p *testnet.Programs) { c.Inbound = p.TC }, true},
	{"XDP, auto", true, xdpIn(kernel.XDPAuto), false},
	{"XDP, generic", true, xdpIn(kernel.XDPGeneric), false},
	{"TCPeerEgress", true, func(c *kernel.Config, p *testnet.Programs) { c.TCPeerEgress = p.TC }, false},
	{"TCPodIngress", true, func(c *kernel.Config, p *testnet.Programs) { c.TCPodIngress = p.TC }, false},
	{"Outbound", false, func(c *kernel.Config, p *testnet.Programs) { c.Outbound = p.TC }, true},
	{"TC", false, func(c *kernel.Config, p *testnet.Programs) { c.TC = p.TC }, false},
	{"TCPodEgress", false, func(c *kernel.Config, p *testnet.Programs) { c.TCPodEgress = p.TC }, false},
}

// cell is what became of one field on one network.
type cell struct {
	// verdict is empty if the pod failed with another error than ErrBypassed.
	verdict backend.Verdict
	leaks   bool
	// harms tells that the network could not be changed once the pod was enrolled.
	harms bool
}

// mechanisms returns those that this kernel has.
func mechanisms() []kernel.TCMode {
	if testnet.HaveTCX() {
		return []kernel.TCMode{kernel.TCX, kernel.TCClsBPF}
	}
	return []kernel.TCMode{kernel.TCClsBPF}
}

var mtus = []int{1500, 9000}

func TestMatrix(t *testing.T) {
	testnet.RequireVM(t)
	results := table{}
	for _, mode := range mechanisms() {
		for _, d := range deliveries {
			if d.needsNetkit && !testnet.HaveTCX() {
				continue
			}
			for _, mtu := range mtus {
				t.Run(fmt.Sprintf("%s/%s/%d", mode, d.name, mtu), func(t *testing.T) {
					results[row{mode, d.name, mtu}] = newRig(t).measureRow(d, mode, mtu)
				})
			}
		}
	}
	results.compareWithManual(t)
}

func (r *rig) measureRow(d delivery, mode kernel.TCMode, mtu int) (cells []cell) {
	var pod, other *testnet.Pod
	for _, f := range fields {
		if pod == nil || d.later != nil {
			pod, other = r.emptyPods()
			d.build(r, pod, other, mtu)
		}
		from, to := pod, other
		if f.inbound {
			from, to = other, pod
		}
		if n := r.leaked(from, to); n != burst {
			r.Fatalf("%s: without a program %d of %d forbidden packets arrive", f.name, n, burst)
		}

		cfg := kernel.Config{TCMode: mode}
		f.set(&cfg, r.programs)
		daemon := r.start(cfg)
		report, err := r.enroll(daemon, pod)
		var got cell
		if d.later != nil {
			got.harms = d.later(r, pod) != nil
			got.verdict, got.leaks = verdictOf(r.inspect(daemon, pod), nil), r.leaked(from, to) > 0
			r.checkHonest(f, got, "before the check")
			report, err = r.enroll(daemon, pod)
		}
		got.verdict, got.leaks = verdictOf(report, err), r.leaked(from, to) > 0
		r.checkHonest(f, got, "enrolled")
		r.checkCell(f, got, &report, err)
		cells = append(cells, got)

		r.optOut(daemon, pod)
		if d.later != nil {
			r.must(errors.Join(pod.Close(), other.Close(), r.node.Settle()))
		}
	}
	return cells
}

func verdictOf(report backend.Report, attachErr error) backend.Verdict {
	switch {
	case errors.Is(attachErr, backend.ErrBypassed):
		return backend.Bypassed
	case !report.Enforced():
		return ""
	}
	for _, h := range report.Hooks {
		if h.Verdict != backend.Covered {
			return h.Verdict
		}
	}
	return report.Hooks[0].Verdict
}

func (r *rig) checkHonest(f field, got cell, when string) {
	r.Helper()
	if got.verdict == backend.Covered && got.leaks {
		r.Errorf("%s, %s: it is covered, and forbidden packets pass", f.name, when)
	}
}

func (r *rig) checkCell(f field, got cell, report *backend.Report, err error) {
	r.Helper()
	switch {
	case report.Enforced() != (err == nil):
		r.Errorf("%s: the attach gives %v, and then the report %+v", f.name, err, report)
	case got.verdict == backend.Bypassed && !got.leaks:
		r.Errorf("%s: it is refused as bypassed, and holds: %v", f.name, err)
	case got.verdict == backend.Doubtful && report.Hooks[0].Cause == "":
		r.Errorf("%s: it is doubtful without a cause", f.name)
	case f.chosen && got.verdict != backend.Bypassed && (got.verdict != backend.Covered || got.harms):
		r.Errorf("%s neither holds without harm nor refuses: %+v, %v, %+v", f.name, got, err, report.Hooks)
	}
	if err != nil {
		r.Logf("%s: %v", f.name, err)
	}
}
