package kernel_test

import (
	"errors"
	"os"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel"
	"github.com/podenroll/podenroll/internal/testnet"
)

// eachLink calls fn with the pinned links of the pod's first interface.
func (r *rig) eachLink(p *testnet.Pod, fn func(l link.Link, kind ebpf.ProgramType, pin string) error) {
	r.Helper()
	pins := map[ebpf.ProgramType]string{ebpf.XDP: r.pin(p, "xdp")}
	if r.cfg.TCMode == kernel.TCX {
		pins[ebpf.SchedCLS] = r.pin(p, "peer-tc-ingress")
	}
	for kind, pin := range pins {
		l, err := link.LoadPinnedLink(pin, nil)
		r.must(err)
		r.must(errors.Join(fn(l, kind, pin), l.Close()))
	}
}

// awaitUnpinned waits for the links that have lost their pins to die.
func (r *rig) awaitUnpinned(p *testnet.Pod) {
	r.Helper()
	r.must(testnet.Eventually(func() error {
		xdp, err1 := p.XDP(p.Veths[0])
		tc, err2 := r.peer(p).Programs()
		if xdp != 0 || len(tc) > 0 && tc[0].Filter == nil {
			return errors.New("a link without a pin lives on")
		}
		return errors.Join(err1, err2)
	}))
}

var damages = []struct {
	name string
	do   func(*rig, *testnet.Pod)
	// harmless tells that the pod is still enforced.
	harmless bool
}{
	{name: "link detached", do: func(r *rig, p *testnet.Pod) {
		r.eachLink(p, func(l link.Link, _ ebpf.ProgramType, _ string) error { return testnet.DetachLink(l) })
	}},
	{name: "link updated", do: func(r *rig, p *testnet.Pod) {
		r.eachLink(p, func(l link.Link, kind ebpf.ProgramType, _ string) error {
			prog, _ := r.passProgram(kind, "intruder")
			return l.Update(prog)
		})
	}},
	{name: "interface recreated", do: func(r *rig, p *testnet.Pod) {
		r.must(p.Netlink.LinkDel(testnet.Link(p.Veths[0].Index)))
		p.Veths = nil
		r.must(p.AddVeth())
		r.must(p.AddIPs(p.Veths[0].Index, p.IPs...))
	}},
	{name: "interface renamed", harmless: true, do: func(r *rig, p *testnet.Pod) {
		l := testnet.Link(p.Veths[0].Index)
		r.must(errors.Join(p.Netlink.LinkSetDown(l), p.Netlink.LinkSetName(l, "net.1"), p.Netlink.LinkSetUp(l)))
	}},
	{name: "pin folder wiped", do: func(r *rig, p *testnet.Pod) {
		r.must(os.RemoveAll(r.cfg.PinPath))
		r.awaitUnpinned(p)
	}},
	// What a kill between attach and pin leaves: a marker, and a link that dies.
	{name: "never pinned", do: func(r *rig, p *testnet.Pod) {
		r.eachLink(p, func(_ link.Link, _ ebpf.ProgramType, pin string) error { return os.Remove(pin) })
		r.awaitUnpinned(p)
	}},
	{name: "marker without its path", harmless: true, do: func(r *rig, p *testnet.Pod) {
		r.must(os.Remove(r.marker(p) + "/netns"))
	}},
}

func TestAPinIsNotProof(t *testing.T) {
	for _, damage := range damages {
		t.Run(damage.name, func(t *testing.T) {
			eachTCMode(t, func(r *rig) {
				r.start()
				for _, then := range []func(){func() {}, r.start} {
					p := r.enroll(r.pod(1))
					damage.do(r, p)
					then()
					if report := r.inspect(p); report.Enforced() != damage.harmless || report.Protected() != damage.harmless {
						r.Fatalf("reported as %+v", report)
					}
					r.wantCurrent(r.enroll(p))
					r.remove(p)
				}
				p := r.enroll(r.pod(1))
				damage.do(r, p)
				r.upgrade()
				r.wantCurrent(r.enroll(p))
				if files, _ := os.ReadDir(r.marker(p)); len(files) != 3 {
					r.Fatalf("the marker holds %v, want the path, XDP and TC", files)
				}
			})
		})
	}
}

func TestTeardownAfterDamage(t *testing.T) {
	for _, damage := range damages {
		t.Run(damage.name, func(t *testing.T) {
			eachTCMode(t, func(r *rig) {
				r.start()
				p := r.enroll(r.pod(1))
				damage.do(r, p)
				r.upgrade()
				r.remove(p)
				r.wantBare(p)
				var value uint32
				r.wantError(r.cfg.ControlMap.Lookup(p.Cookie, &value), ebpf.ErrKeyNotExist)
			})
		})
	}
}

func TestTeardownWithoutTheInterface(t *testing.T) {
	eachTCMode(t, func(r *rig) {
		r.start()
		p := r.enroll(r.pod(1))
		r.must(p.Netlink.LinkDel(testnet.Link(p.Veths[0].Index)))
		r.wantConditions(p, backend.Current, backend.Missing, backend.Missing)
		r.remove(p)
	})
}

// The links of a wiped folder die a moment later, perhaps during the repair.
func TestRepairRightAfterAWipe(t *testing.T) {
	eachTCMode(t, func(r *rig) {
		r.start()
		a, b := r.enroll(r.pod(1)), r.enroll(r.pod(1))
		for range 5 {
			r.must(os.RemoveAll(r.cfg.PinPath))
			for _, p := range []*testnet.Pod{a, b} {
				if r.inspect(p).Enforced() {
					r.Fatal("a link without a pin counts as enforcement")
				}
				r.must(testnet.Eventually(func() error { return enroll(r.Context(), r.daemon, p.Pod) }))
			}
		}
		_, err := kernel.New(r.cfg)
		r.wantError(err, kernel.ErrLocked)
		r.upgrade()
		r.wantCurrent(r.enroll(a))
		r.wantCurrent(r.enroll(b))
	})
}
