package kernel_test

import (
	"testing"
	"time"

	"github.com/cilium/ebpf"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel"
	"github.com/podenroll/podenroll/internal/testnet"
)

func TestInboundStandsByOnThePeerUntilTheRuntimeIsDone(t *testing.T) {
	eachTCMode(t, func(r *rig) {
		r.useInboundAndOutbound()
		r.start()
		now := time.Now()
		r.daemon.SetClock(func() time.Time { return now })
		plain, userspace, ungated := r.pod(1), r.pod(1), r.enroll(r.pod(1))
		for _, p := range []*testnet.Pod{plain, userspace} {
			r.must(enroll(r.Context(), r.daemon, added(p)))
		}
		addresses, err := userspace.Netlink.AddrList(testnet.Link(userspace.Veths[0].Index), 0)
		r.must(err)
		for _, address := range addresses {
			r.must(userspace.Netlink.AddrDel(testnet.Link(userspace.Veths[0].Index), &address))
		}

		check := func(p *testnet.Pod, onPeer ...ebpf.ProgramID) {
			r.Helper()
			r.wantConditions(p, backend.Current, backend.Current, backend.Current)
			r.wantTC(p.Hook(p.Veths[0].Index), r.programs.TCID)
			r.wantTC(r.peer(p).Egress(), onPeer...)
			if hooks := r.inspect(p).Hooks; len(hooks) != 2 {
				r.Errorf("want one hook for each direction: %+v", hooks)
			}
		}
		check(ungated)
		now = now.Add(2*time.Minute - time.Second)
		check(plain, r.programs.TCID)
		now = now.Add(time.Second)
		check(plain)
		check(userspace, r.programs.TCID)

		r.must(enroll(r.Context(), r.daemon, added(plain))) // the hint outlasts the start
		check(plain)
	})
}

func TestASessionPlacesTheStandbyAlthoughItHasInspectedBefore(t *testing.T) {
	r := newRig(t)
	r.withoutBuiltIns()
	r.cfg.Plan = []kernel.Part{{Name: "tc", Inbound: r.programs.TC}}
	r.start()
	now := time.Now()
	r.daemon.SetClock(func() time.Time { return now })
	p := r.pod(1)
	_, err := r.daemon.Resolve(t.Context(), added(p))
	r.must(err)
	r.give(p, "")
	r.wantTC(r.peer(p).Egress(), r.programs.TCID)
	now = now.Add(2 * time.Minute)
	r.give(p, "")
	r.wantTC(r.peer(p).Egress())
}
