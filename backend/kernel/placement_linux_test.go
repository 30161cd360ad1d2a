package kernel_test

import (
	"net/netip"
	"testing"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/internal/testnet"
)

func (r *rig) useInboundAndOutbound() {
	r.cfg.XDP, r.cfg.TC = nil, nil
	r.cfg.Inbound, r.cfg.Outbound = r.programs.TC, r.programs.TC
}

func TestAnInterfaceThatIsDownComesUpWithItsPrograms(t *testing.T) {
	for name, upgrades := range map[string]bool{"it loses its IPv6 address": false, "its programs move to other hooks": true} {
		t.Run(name, func(t *testing.T) {
			eachTCMode(t, func(r *rig) {
				p := r.pod(2)
				second := p.Veths[1]
				r.must(p.AddIPs(second.Index, netip.MustParseAddr("fd00:7::5")))
				if in, out := r.leaks(p, second); !in || !out {
					r.Fatal("forbidden packets do not pass a bare interface")
				}
				if !upgrades {
					r.useInboundAndOutbound()
				}
				r.start()
				r.enroll(p)

				r.must(p.Netlink.LinkSetDown(testnet.Link(second.Index)))
				r.useInboundAndOutbound()
				r.start()
				r.enroll(p)
				r.must(p.Netlink.LinkSetUp(testnet.Link(second.Index)))
				if in, out := r.leaks(p, second); in || out {
					r.Errorf("forbidden packets pass: to the pod %t, from it %t", in, out)
				}
			})
		})
	}
}

func TestXDPIsDoubtfulIfThePeerIsInANamespaceThatIsNotSurveyed(t *testing.T) {
	r := newRig(t)
	r.cfg.TC = nil
	p := r.pod(1)
	for _, c := range []struct {
		host string
		want backend.Verdict
	}{{"", backend.Covered}, {r.pod(1).NetnsPath, backend.Doubtful}} {
		r.cfg.HostNetns = c.host
		r.start()
		if h := r.inspect(r.enroll(p)).Hooks[0]; h.Verdict != c.want {
			t.Errorf("with the host at %q: %s: %s", c.host, h.Verdict, h.Cause)
		}
	}
}
