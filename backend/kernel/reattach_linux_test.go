package kernel_test

import (
	"errors"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel"
	"github.com/podenroll/podenroll/internal/testnet"
)

var attachTypes = [...]ebpf.AttachType{ebpf.AttachNone, ebpf.AttachXDP}

// wantReattached checks that the pod runs the daemon's XDP program, and has no cover.
func (r *rig) wantReattached(p *testnet.Pod) {
	r.Helper()
	id, err := testnet.ProgramID(r.cfg.XDP)
	r.must(err)
	r.wantXDP(p, p.Veths[0], id)
	r.wantTC(p.Hook(p.Veths[0].Index))
	r.wantTC(r.peer(p).Egress())
}

func TestAnotherAttachTypeIsUpgradedUnderACover(t *testing.T) {
	for _, mode := range []kernel.XDPMode{kernel.XDPDriver, kernel.XDPGeneric} {
		t.Run(string(mode), func(t *testing.T) {
			eachTCMode(t, func(r *rig) {
				r.cfg.XDPMode = mode
				r.startLoadingItself(ebpf.AttachXDP)
				p := r.enroll(r.pod(1))
				r.cfg.XDPMode = kernel.XDPAuto
				for _, attachType := range attachTypes {
					r.startLoadingItself(attachType)
					if r.deniedFlood(p, func() { r.enroll(p) }) {
						r.Error("a denied packet arrived")
					}
					r.wantReattached(p)
					if got := r.inspect(p).Hooks[0].Mode; got != string(mode) {
						r.Errorf("the mode has become %s", got)
					}
				}
			})
		})
	}
}

func TestTheCoverGivesWayToTheDaemonsTCPrograms(t *testing.T) {
	eachTCMode(t, func(r *rig) {
		r.cfg.TCPodIngress = r.programs.TC
		r.startLoadingItself(ebpf.AttachXDP)
		p := r.enroll(r.pod(1))
		// The program moves from the one hook that the cover takes to the other.
		r.cfg.TCPodIngress = nil
		r.cfg.TCPeerEgress = r.programs.TC
		r.startLoadingItself(ebpf.AttachNone)
		r.withoutGapInbound(p, func() { r.must(r.attach(p, backend.XDP)) })
		r.wantTC(p.Hook(p.Veths[0].Index))
		r.wantTC(r.peer(p).Egress(), r.programs.TCID)
	})
}

// withoutGapInbound is withoutGap for a pod that may send what it likes.
func (r *rig) withoutGapInbound(p *testnet.Pod, change func()) {
	r.Helper()
	if r.flood(p, 4000, string(testnet.Forbidden), change) {
		r.Error("a forbidden packet arrived")
	}
}

// A program ahead of the cover that accepts every packet makes it useless.
func TestWithoutACoverAReattachMustBeAskedFor(t *testing.T) {
	r := newRig(t)
	r.cfg.TCMode = kernel.TCClsBPF
	r.cfg.TCPriority = 2
	r.startLoadingItself(ebpf.AttachXDP)
	p := r.enroll(r.pod(1))
	_, oldProgram := r.xdpLink(p)
	accepts, acceptsID := r.acceptingProgram()
	hooks := []testnet.TCHook{p.Hook(p.Veths[0].Index), r.peer(p).Egress()}
	for _, hook := range hooks {
		r.must(hook.AddFilter(accepts, 1, unix.ETH_P_ALL))
	}

	r.startLoadingItself(ebpf.AttachNone)
	arrived := r.deniedFlood(p, func() {
		r.wantError(r.attach(p, backend.XDP), unix.EINVAL, "eth0", "the same AttachType", `"accepts" runs ahead`, "XDPReattach")
	})
	if arrived {
		t.Error("a denied packet arrived")
	}
	r.wantXDP(p, p.Veths[0], oldProgram)
	for _, hook := range hooks {
		r.wantTC(hook, acceptsID)
	}

	// The gap is real, and so this is also the control for the tests of the cover.
	r.cfg.XDPReattach = true
	turn := 0
	r.must(testnet.Eventually(func() error {
		r.startLoadingItself(attachTypes[turn%len(attachTypes)])
		turn++
		if !r.deniedFlood(p, func() { r.enroll(p) }) {
			return errors.New("no denied packet arrived during a re-attach without a cover")
		}
		return nil
	}))
	if r.deniedFlood(p, func() {}) {
		t.Error("a denied packet arrived after the re-attach")
	}
}

func TestARefusedProgramPinsNoArray(t *testing.T) {
	r := newRig(t)
	r.cfg.TCMode = kernel.TCClsBPF
	r.cfg.TCPriority = 2
	r.startLoadingItself(ebpf.AttachXDP)
	p := r.enroll(r.pod(1))
	accepts, _ := r.acceptingProgram()
	r.must(p.Hook(p.Veths[0].Index).AddFilter(accepts, 1, unix.ETH_P_ALL))
	s := r.loadEntries() // with AttachNone
	r.cfg.TC = r.programs.TC
	r.start()
	s.letGo()
	r.wantError(r.attach(p, backend.XDP), unix.EINVAL)
	r.stop()
	r.awaitUnloaded(s.loaded...)
}

func TestKillUnderTheCover(t *testing.T) {
	eachTCMode(t, func(r *rig) {
		r.startLoadingItself(ebpf.AttachXDP)
		p := r.enroll(r.pod(1))
		arrived := r.deniedFlood(p, func() {
			r.must(r.daemon.Cover(r.Context(), p.UID, p.Sandbox()))
			pinned, err := link.LoadPinnedLink(r.pin(p, "xdp"), nil)
			r.must(err)
			r.must(errors.Join(testnet.DetachLink(pinned), pinned.Close()))
			r.startLoadingItself(ebpf.AttachNone)
			r.enroll(p)
		})
		if arrived {
			r.Error("a denied packet arrived")
		}
		r.wantReattached(p)
	})
}
