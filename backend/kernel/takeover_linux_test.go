package kernel_test

import (
	"errors"
	"fmt"
	"sync"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel"
	"github.com/podenroll/podenroll/internal/testnet"
)

var ourNames = []string{testnet.XDPName, testnet.TCName}

// legacyPod returns a pod to which the loaded programs are attached by netlink.
func (r *rig) legacyPod(mode link.XDPAttachFlags, priority, protocol uint16) *testnet.Pod {
	r.Helper()
	p := r.pod(1)
	r.must(p.SetXDP(p.Veths[0], r.programs.XDP, mode))
	r.must(r.peer(p).AddFilter(r.programs.TC, priority, protocol))
	return p
}

func TestTakeOver(t *testing.T) {
	eachTCMode(t, func(r *rig) {
		pods := []*testnet.Pod{
			r.legacyPod(link.XDPDriverMode, 1, unix.ETH_P_ALL),
			r.legacyPod(link.XDPGenericMode, 49152, unix.ETH_P_ALL),
			r.legacyPod(link.XDPDriverMode, 1, unix.ETH_P_IP),
		}
		// Once they are taken over, the names are no longer needed.
		for _, names := range [][]string{ourNames, nil} {
			r.cfg.TakeOver = names
			r.upgrade()
			for _, p := range pods {
				if report := r.inspect(p); report.Parts[backend.XDP].Condition != backend.Outdated || report.Parts[backend.TC].Condition != backend.Outdated {
					r.Fatalf("reported as %+v", report)
				}
				r.withoutGap(func() { r.enroll(p) }, p)
				r.wantCurrent(p)
			}
		}
		r.start()
		for _, p := range pods {
			r.wantConditions(p, backend.Current, backend.Current, backend.Current)
			r.remove(p)
			r.wantBare(p)
		}
	})
}

func TestNetlinkXDPThatIsLostComesBackAsALink(t *testing.T) {
	r := newRig(t)
	p := r.legacyPod(link.XDPDriverMode, 1, unix.ETH_P_ALL)
	r.start()
	r.enroll(p)
	r.must(p.SetXDP(p.Veths[0], nil, link.XDPDriverMode))
	r.wantConditions(p, backend.Current, backend.Missing, backend.Current)
	r.wantCurrent(r.enroll(p))
	r.wantError(p.SetXDP(p.Veths[0], nil, link.XDPDriverMode), unix.EBUSY)
}

func TestOptOutRemovesWhatEarlierCodeAttached(t *testing.T) {
	eachTCMode(t, func(r *rig) {
		p := r.legacyPod(link.XDPGenericMode, 1, unix.ETH_P_ALL)
		elsewhere := p.Hook(p.Veths[0].Index).Egress()
		r.must(elsewhere.AddFilter(r.programs.TC, 3, unix.ETH_P_ALL))
		wantCalls := r.logControl()
		r.cfg.TakeOver = ourNames
		r.upgrade()
		r.must(r.daemon.Detach(r.Context(), p.UID, p.Sandbox(), backend.TC))
		r.start() // the marker lets the next daemon finish
		r.must(remove(r.Context(), r.daemon, p.UID, backend.Sandbox{}))
		r.wantBare(p)
		r.wantTC(elsewhere)
		wantCalls("clear in a pod with 1")
	})
}

func TestOtherProgramsAreLeftAloneAndNamed(t *testing.T) {
	eachTCMode(t, func(r *rig) {
		xdp, xdpID := r.passProgram(ebpf.XDP, testnet.XDPName+"2")
		tc, tcID := r.passProgram(ebpf.SchedCLS, "test")
		p := r.pod(1)
		r.must(errors.Join(p.SetXDP(p.Veths[0], xdp, link.XDPGenericMode), r.peer(p).AddFilter(tc, 1, unix.ETH_P_ALL)))
		r.cfg.TakeOver = ourNames
		r.start()
		r.wantError(r.attach(p, backend.XDP), backend.ErrOccupied, fmt.Sprintf(`XDP program "test_xdp2", ID %d`, xdpID))
		r.must(r.attach(p, backend.TC))
		for _, part := range tearDown {
			r.must(r.daemon.Detach(r.Context(), p.UID, p.Sandbox(), part))
		}
		r.wantXDP(p, p.Veths[0], xdpID)
		r.wantTC(r.peer(p), tcID)
	})
}

func TestTakeOverByALongName(t *testing.T) {
	r := newRig(t)
	const name = "a_name_that_the_kernel_cuts_short"
	old, _ := r.passProgram(ebpf.XDP, name)
	p := r.pod(1)
	r.must(p.SetXDP(p.Veths[0], old, link.XDPDriverMode))
	r.cfg.TakeOver = []string{name}
	r.start()
	r.wantCurrent(r.enroll(p))
}

func TestAdoptHiddenLinks(t *testing.T) {
	eachTCMode(t, func(r *rig) {
		r.start()
		// All have the same interface index and program, so their links look alike.
		var pods []*testnet.Pod
		for range 6 {
			pods = append(pods, r.enroll(r.pod(1)))
		}
		untouched, optedOut, wanted := pods[0], pods[3], []*testnet.Pod{pods[5], pods[1], pods[4], pods[2]}
		old := r.programs
		r.stop()
		r.must(r.node.MountBPFFS())
		r.upgrade()

		r.remove(optedOut)
		r.wantBare(optedOut)
		r.withoutGap(func() {
			r.enroll(wanted[0])
			var workers sync.WaitGroup
			for _, p := range wanted[1:] {
				workers.Add(1)
				go func() {
					defer workers.Done()
					if err := enroll(r.Context(), r.daemon, p.Pod); err != nil {
						r.Error(err)
					}
				}()
			}
			workers.Wait()
		}, append(wanted, untouched)...)
		r.wantXDP(untouched, untouched.Veths[0], old.XDPID)
		r.wantTC(r.peer(untouched), old.TCID)

		// Each pin must be of its own pod's link: removing one pod shows that.
		for i, p := range wanted {
			for _, other := range wanted[i:] {
				r.wantCurrent(other)
			}
			r.remove(p)
			r.wantBare(p)
		}
	})
}

func TestAdoptHiddenLinksOfTheSameLoad(t *testing.T) {
	eachTCMode(t, func(r *rig) {
		r.start()
		a, b := r.enroll(r.pod(1)), r.enroll(r.pod(1))
		r.must(r.node.MountBPFFS()) // under the running daemon
		r.wantConditions(b, backend.Outdated, backend.Outdated, backend.Outdated)
		r.withoutGap(func() { r.enroll(b) }, a, b)
		r.wantCurrent(b)
		r.remove(b)
		r.wantBare(b)
		r.wantCurrent(a)
	})
}

func TestKillDuringAdoption(t *testing.T) {
	r := newRig(t)
	r.start()
	p := r.enroll(r.pod(1))
	hidden, err := link.LoadPinnedLink(r.pin(p, "xdp"), nil)
	r.must(err)
	r.stop()
	r.must(r.node.MountBPFFS())
	old := r.programs
	r.upgrade()
	r.withoutGap(func() {
		standIn, err := r.daemon.LoadStandIn(old.XDP)
		r.must(err)
		r.must(errors.Join(hidden.Update(standIn), hidden.Close(), standIn.Close()))
		r.stop()
		r.must(r.node.MountBPFFS()) // so that only its owner map tells of the stand-in
		r.upgrade()
		if in, _ := r.leaks(p, p.Veths[0]); in {
			t.Error("the stand-in lets forbidden packets through")
		}
		r.enroll(p)
	}, p)
	r.wantCurrent(p)
}

// hiddenPod returns a pod that a daemon has enrolled, before a new mount hid its pins.
func (r *rig) hiddenPod() *testnet.Pod {
	r.Helper()
	r.start()
	p := r.enroll(r.pod(1))
	r.stop()
	r.must(r.node.MountBPFFS())
	return p
}

func TestHiddenProgramsOfAnotherFolderAreForeign(t *testing.T) {
	eachTCMode(t, func(r *rig) {
		p, old := r.hiddenPod(), r.programs
		r.cfg.PinPath += "2"
		r.upgrade()
		r.wantError(r.attach(p, backend.XDP), backend.ErrOccupied, testnet.XDPName)
		r.must(r.attach(p, backend.TC))
		r.remove(p)
		r.programs = old
		r.wantCurrent(p)
	})
}

func TestHiddenProgramsAreFoundOnHooksNoLongerInUse(t *testing.T) {
	eachTCMode(t, func(r *rig) {
		p := r.hiddenPod()
		r.load()
		r.cfg.TCPodEgress = r.cfg.TC
		r.cfg.TC = nil
		r.start()
		r.withoutGap(func() { r.enroll(p) }, p)
		r.wantTC(r.peer(p))
		r.wantTC(p.Hook(p.Veths[0].Index).Egress(), r.programs.TCID)
	})
}

func TestUninstallRemovesHiddenPrograms(t *testing.T) {
	eachTCMode(t, func(r *rig) {
		p := r.hiddenPod()
		r.must(kernel.Uninstall(r.cfg, func(b *kernel.Backend) error { return remove(r.Context(), b, p.UID, p.Sandbox()) }))
		r.wantBare(p)
	})
}

func TestTwoDaemons(t *testing.T) {
	eachTCMode(t, func(first *rig) {
		first.start()
		second := &rig{T: first.T, node: first.node, cfg: first.cfg}
		_, err := kernel.New(second.cfg)
		first.wantError(err, kernel.ErrLocked, first.cfg.PinPath)

		second.cfg.PinPath += "2"
		second.load()
		second.cfg.XDP = nil
		second.cfg.ControlMap = nil
		second.start()
		p := first.enroll(first.pod(1))
		if uids, err := second.daemon.List(first.Context()); len(uids) > 0 || err != nil {
			first.Fatalf("the second daemon lists %q and %v", uids, err)
		}
		second.enroll(p)
		first.upgrade()
		first.enroll(p)
		first.wantTC(first.peer(p), second.programs.TCID, first.programs.TCID)
		second.remove(p)
		first.wantCurrent(p)
		second.enroll(p)
		first.remove(p)
		first.wantTC(first.peer(p), second.programs.TCID)
	})
}

func TestTwoDaemonsWithTheSameProgramNames(t *testing.T) {
	eachTCMode(t, func(first *rig) {
		first.cfg.TakeOver = ourNames
		first.start()
		p := first.enroll(first.pod(1))

		second := &rig{T: first.T, node: first.node, cfg: first.cfg}
		second.cfg.PinPath += "2"
		second.cfg.ControlMap = nil
		second.upgrade()
		if report := second.inspect(p); report.Owned() {
			first.Errorf("the second daemon takes the first one's programs for its own: %+v", report)
		}
		second.wantError(second.attach(p, backend.XDP), backend.ErrOccupied, testnet.XDPName)
		second.must(second.attach(p, backend.TC))
		first.wantTC(first.peer(p), second.programs.TCID, first.programs.TCID)
		first.wantConditions(p, backend.Current, backend.Current, backend.Current)
		second.remove(p)
		first.wantCurrent(p)
	})
}

func TestTakeOverOfAnInterfaceThatIsDown(t *testing.T) {
	eachTCMode(t, func(r *rig) {
		p := r.pod(2)
		v := p.Veths[1]
		r.must(errors.Join(p.SetXDP(v, r.programs.XDP, link.XDPDriverMode), r.node.HostHook(v.Peer).AddFilter(r.programs.TC, 1, unix.ETH_P_ALL)))
		r.must(p.Netlink.LinkSetDown(testnet.Link(v.Index)))
		r.cfg.TakeOver = ourNames
		r.upgrade()
		r.enroll(p)
		r.must(p.Netlink.LinkSetUp(testnet.Link(v.Index)))
		r.wantCurrent(p)
	})
}

func TestInterruptedTakeOverIsFinished(t *testing.T) {
	eachTCMode(t, func(r *rig) {
		p := r.pod(1)
		r.cfg.XDP = nil
		r.cfg.TakeOver = ourNames
		r.start()
		r.enroll(p)
		// As after a kill between attaching the new and removing the old.
		r.stop()
		oldXDP, _ := r.passProgram(ebpf.XDP, testnet.XDPName)
		oldTC, _ := r.passProgram(ebpf.SchedCLS, testnet.TCName)
		elsewhere := p.Hook(p.Veths[0].Index).Egress()
		r.must(errors.Join(p.SetXDP(p.Veths[0], oldXDP, link.XDPDriverMode), elsewhere.AddFilter(oldTC, 1, unix.ETH_P_ALL)))
		r.start()
		r.wantConditions(p, backend.Current, backend.Outdated, backend.Outdated)
		r.enroll(p)
		r.wantXDP(p, p.Veths[0], 0)
		r.wantTC(elsewhere)
	})
}
