package network

import (
	"testing"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel"
	"github.com/podenroll/podenroll/internal/testnet"
)

// changeCallByCall is changeAndSend for packets to the pod.
func (r *planRig) changeCallByCall(parts ...kernel.Part) {
	r.Helper()
	r.changeAndSend(r.other, r.pod, parts...)
}

// changeAndSend gives the pod a new plan, and sends forbidden packets after each attach.
// Every part must be in place in the end, without a second attempt.
func (r *planRig) changeAndSend(from, to *testnet.Pod, parts ...kernel.Part) {
	r.Helper()
	session, report := r.inspectWith(parts)
	defer session.Close()
	for _, part := range report.Named {
		if part.Surplus || part.Condition == backend.Current {
			continue
		}
		r.must(session.Attach(r.Context(), r.pod.Sandbox(), part.Name))
		if n := r.leaked(from, to); n > 0 {
			r.Errorf("after the attach of %s, %d forbidden packets pass", part.Name, n)
		}
	}
	report, err := session.Inspect(r.Context(), r.pod.Sandbox())
	r.must(err)
	for _, part := range report.Named {
		if !part.Surplus && part.Condition != backend.Current {
			r.Errorf("after all attaches, a part is %+v", part)
		}
	}
}

func (r *planRig) inspectWith(parts []kernel.Part) (backend.Session, backend.Report) {
	r.Helper()
	session := r.daemon.Open(backend.Target{UID: r.pod.UID, IPs: r.pod.IPs, Plan: r.addPlan(parts)})
	report, err := session.Inspect(r.Context(), r.pod.Sandbox())
	r.must(err)
	return session, report
}

// wantOpenAfterLeaving is the control: it was our programs that dropped the packets.
func (r *planRig) wantOpenAfterLeaving() {
	r.Helper()
	r.leave()
	if n := r.leaked(r.other, r.pod); n != burst {
		r.Errorf("after the teardown only %d of %d pass", n, burst)
	}
}

func TestAPartKeepsItsWorkUntilAnotherHasTakenItOver(t *testing.T) {
	onEachMechanism(t, func(r *planRig) {
		guard, one, two := r.programs.TC, r.stamp(1, next), r.stamp(2, next)
		for _, change := range [][2][]kernel.Part{
			{{{Name: "tc", Inbound: guard, Outbound: one}}, {{Name: "tc", Outbound: one}, {Name: "authz", Inbound: guard}}},
			{{{Name: "a", Inbound: one}, {Name: "b", Inbound: guard}}, {{Name: "a", Inbound: two}, {Name: "b", Inbound: one}, {Name: "c", Inbound: guard}}},
		} {
			r.give(change[0]...)
			r.changeCallByCall(change[1]...)
			r.wantOpenAfterLeaving()
		}

		// Parts that exchange programs must not wait for each other.
		r.give(both("a", one), both("b", two))
		r.give(both("a", two), both("b", one))
		r.wantStamps(21)
	})
}

func TestWorkMovesBetweenXDPAndANamedPartWithoutAGap(t *testing.T) {
	r := newPlanRig(t, bridged, kernel.Config{})
	xdp := kernel.Part{Name: "xdp", XDP: r.programs.XDP}
	r.give(xdp)
	r.changeCallByCall(kernel.Part{Name: "xdp"}, kernel.Part{Name: "authz", Inbound: r.programs.TC})
	r.changeCallByCall(kernel.Part{Name: "authz", Outbound: r.stamp(1, next)}, xdp)
	r.wantOpenAfterLeaving()
}

func TestWorkMovesToAnotherPartOnAnotherHookWithoutAGap(t *testing.T) {
	for _, name := range []string{"moves too", "stays on the peer"} {
		t.Run(name, func(t *testing.T) {
			r := newPlanRig(t, bridged, kernel.Config{})
			first := kernel.Part{Name: "tc"}
			if name == "moves too" {
				first.Outbound = r.stamp(1, next)
			} else {
				r.cfg.TC = r.stamp(1, next)
				r.restart()
			}
			r.give(kernel.Part{Name: "tc", Outbound: r.programs.TC})
			// The last part can end the chain, which sends all Outbound programs into the pod.
			r.changeAndSend(r.pod, r.other, first, kernel.Part{Name: "guard", Outbound: r.programs.TC}, kernel.Part{Name: "last", Outbound: r.stamp(2, ends)})
			r.leave()
			if n := r.leaked(r.pod, r.other); n != burst {
				t.Errorf("after the teardown only %d of %d pass", n, burst)
			}
		})
	}
}

func TestAPartKeepsItsWorkWhileItsSuccessorIsMissing(t *testing.T) {
	r := newPlanRig(t, bridged, kernel.Config{})
	r.give(kernel.Part{Name: "tc", Inbound: r.programs.TC})
	split := []kernel.Part{{Name: "tc", Outbound: r.stamp(1, next)}, {Name: "authz", Inbound: r.programs.TC}}
	session, _ := r.inspectWith(split)
	r.must(session.Attach(r.Context(), r.pod.Sandbox(), "tc"))
	session.Close()
	r.restart()
	if n := r.leaked(r.other, r.pod); n > 0 {
		t.Errorf("%d forbidden packets pass", n)
	}
	r.changeCallByCall(split...)
	r.wantOpenAfterLeaving()
}

func TestPartsMoveToALaterPlaceWithoutAGap(t *testing.T) {
	for _, from := range mechanisms() {
		t.Run(string(from), func(t *testing.T) {
			r := newPlanRig(t, bridged, kernel.Config{TCMode: from})
			plan := []kernel.Part{{Name: "first", Inbound: r.stamp(1, next)}, {Name: "guard", Inbound: r.programs.TC}, {Name: "last", Inbound: r.stamp(2, ends)}}
			r.give(plan...)
			r.cfg.TCMode, r.cfg.TCPriority = kernel.TCClsBPF, 2
			r.restart()
			r.changeCallByCall(plan...)
			if got := r.stamps(r.other, r.pod); got != 12 {
				t.Errorf("a packet meets the programs %d, want 12", got)
			}
			r.wantOpenAfterLeaving()
		})
	}
}

func TestANewLastPartGoesBeforeAnOldOneThatEndsTheChain(t *testing.T) {
	needTCX(t)
	r := newPlanRig(t, bridged, kernel.Config{TCXLast: true})
	r.give(kernel.Part{Name: "old", Inbound: r.stamp(2, ends)})
	r.changeCallByCall(kernel.Part{Name: "guard", Inbound: r.programs.TC})
	r.wantOpenAfterLeaving()
}
