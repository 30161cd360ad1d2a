package network

import (
	"errors"
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/vishvananda/netlink"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/fake"
	"github.com/podenroll/podenroll/backend/kernel"
	"github.com/podenroll/podenroll/internal/testnet"
)

// throughABypass tells what a daemon says of a pod whose TC hook is bypassed, and after
// the bypass has ended.
func (r *rig) throughABypass(daemon backend.Backend, uid string, sandbox backend.Sandbox, endBypass func() error) (lines []string) {
	look := func() {
		report, err := daemon.Inspect(r.Context(), uid, sandbox)
		r.must(err)
		hook := report.Hooks[0]
		lines = append(lines, fmt.Sprintf("%+v %s %q, with a cause: %t", report.Parts[backend.TC], hook.Mode, hook.Verdict, hook.Cause != ""))
	}
	attach := func() {
		err := daemon.Attach(r.Context(), uid, sandbox, backend.TC)
		lines = append(lines, fmt.Sprintf("fails: %t, as bypassed: %t", err != nil, errors.Is(err, backend.ErrBypassed)))
		look()
	}
	look()
	attach()
	attach()
	r.must(endBypass())
	look()
	attach()
	return lines
}

func TestTheFakeIsBypassedAsTheKernel(t *testing.T) {
	r := newRig(t)
	pod, other := r.emptyPods()
	routed(r, pod, other, 1500)
	r.must(r.shape(pod))
	daemon := r.start(kernel.Config{TC: r.programs.TC, TCMode: kernel.TCClsBPF, TCPriority: 2})
	got := r.throughABypass(daemon, pod.UID, pod.Sandbox(), func() error {
		shapers := netlink.FilterAttrs{LinkIndex: pod.Veths[0].Peer, Parent: netlink.HANDLE_MIN_INGRESS, Priority: 1}
		return r.node.Netlink.FilterDel(&netlink.GenericFilter{FilterAttrs: shapers, FilterType: "u32"})
	})

	simulated := fake.NewKernel()
	simulated.LeaveOut(backend.XDP)
	simulated.Configure(fake.Config{ClsBPF: true})
	twin, err := simulated.Start(testnet.TCName)
	r.must(err)
	path, err := simulated.CreateSandbox(pod.UID, pod.IPs, 1)
	r.must(err)
	sandbox, err := twin.Resolve(r.Context(), backend.Pod{UID: pod.UID, IPs: pod.IPs, NetnsPath: path})
	r.must(err)
	r.must(simulated.SetBypassed(pod.UID, backend.TC, "a shaper"))
	want := r.throughABypass(twin, pod.UID, sandbox, func() error { return simulated.SetBypassed(pod.UID, backend.TC, "") })

	if diff := cmp.Diff(want, got); diff != "" || got[1] != "fails: true, as bypassed: true" {
		t.Errorf("%q\n(-fake +kernel):\n%s", got, diff)
	}
}
