package kernel_test

import (
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"

	"github.com/podenroll/podenroll/backend/kernel"
	"github.com/podenroll/podenroll/internal/testnet"
)

// pinnedLinks returns the ID of each link that is pinned for a built-in part, by its path.
func (r *rig) pinnedLinks() map[string]link.ID {
	r.Helper()
	paths, err := filepath.Glob(r.cfg.PinPath + "/pods/*/*-[0-9]*")
	r.must(err)
	ids := map[string]link.ID{}
	for _, path := range paths {
		pinned, err := link.LoadPinnedLink(path, nil)
		if err != nil {
			continue // a filter's record
		}
		info, err := pinned.Info()
		r.must(errors.Join(err, pinned.Close()))
		ids[path] = info.ID
	}
	return ids
}

// The control is in TestALinkWithoutAPinWaitsForItsRepair: without one, such a link ends with the watcher.
func TestLinksThatLoseTheirPinsGetThemBackWithoutAGap(t *testing.T) {
	r := newRig(t)
	r.start()
	pods := []*testnet.Pod{r.enroll(r.pod(1)), r.enroll(r.pod(2)), r.enroll(r.pod(1))}
	before := r.pinnedLinks()
	if len(before) < 4 {
		t.Fatalf("the pinned links are %v, want one for each interface at least", before)
	}
	// The watcher waits for the repairs, so that their speed does not count.
	var repairing sync.Mutex
	given := r.watch(func() {
		repairing.Lock()
		defer repairing.Unlock()
	})
	r.wantHints(given, pods...)

	r.withoutGap(func() {
		r.must(os.RemoveAll(r.cfg.PinPath))
		for heard := map[string]bool{}; len(heard) < len(pods); {
			heard[r.nextHint(given)] = true
		}
		repairing.Lock()
		for _, p := range pods {
			r.enroll(p)
		}
		repairing.Unlock()
		r.stop() // which leaves the links to their pins
	}, pods...)
	if after := r.pinnedLinks(); !maps.Equal(after, before) {
		t.Errorf("the pinned links are %v, and were %v", after, before)
	}
}

// A pod counts as protected while its repair waits for a backoff, however long that is.
func TestALinkWithoutAPinWaitsForItsRepair(t *testing.T) {
	r := newRig(t)
	r.withoutBuiltIns()
	// The named part is in order throughout, which must not speak for the built-in one.
	r.cfg.Plan = []kernel.Part{{Name: "xdp", XDP: r.programs.XDP}, {Name: "guard", Outbound: r.programs.TC}}
	r.start()
	waiting, metronome := r.pod(1), r.pod(1)
	r.give(waiting, "")
	r.give(metronome, "")
	given := r.watchAll(waiting, metronome)

	r.withoutGap(func() {
		r.must(os.Remove(r.pin(waiting, "xdp")))
		r.wantHints(given, waiting)
		for range 10 {
			if report := r.check(waiting); report.Enforced() || !report.Protected() {
				t.Fatalf("want a pod that is protected, and not enforced: %+v", report)
			}
			r.awaitLook(given, metronome)
		}
	}, waiting)
	r.stop()
	r.awaitLeak(waiting, testnet.ToPod, true)
}

func TestALinkThatLosesItsPinAgainAndAgainStaysAttached(t *testing.T) {
	r := newRig(t)
	r.start()
	p := r.enroll(r.pod(1))
	given := r.watchAll(p)
	r.withoutGap(func() {
		for range 3 { // a repair and the next removal fall between two looks
			r.must(os.RemoveAll(r.marker(p)))
			r.wantHints(given, p)
			r.enroll(p)
			r.wantCurrent(p)
		}
	}, p)
}

func TestALinkWhosePinIsGivenToAnotherWaitsForItsRepair(t *testing.T) {
	r := newRig(t)
	r.start()
	p, other, metronome := r.enroll(r.pod(1)), r.enroll(r.pod(1)), r.enroll(r.pod(1))
	given := r.watchAll(p, other, metronome)
	r.withoutGap(func() {
		r.must(os.Rename(r.pin(other, "xdp"), r.pin(p, "xdp")))
		r.awaitLook(given, metronome)
		r.awaitLook(given, metronome)
		r.check(p)
		r.awaitLook(given, metronome)
		r.awaitLook(given, metronome)
	}, p, other)
}

// With these settings a new link would go behind the held one, and be refused for that.
func TestAHeldTCXLinkWithAForeignProgramIsTakenBack(t *testing.T) {
	r := newRig(t)
	r.needTCX()
	r.cfg.XDP, r.cfg.TCXLast, r.cfg.Strict = nil, true, true
	r.start()
	p := r.enroll(r.pod(1))
	given := r.watchAll(p)

	foreign, _ := r.passProgram(ebpf.SchedCLS, "foreign")
	for pin := range r.pinnedLinks() {
		pinned, err := link.LoadPinnedLink(pin, nil)
		r.must(err)
		r.must(errors.Join(pinned.Update(foreign), pinned.Unpin(), pinned.Close()))
	}
	r.wantHints(given, p)
	r.awaitLeak(p, testnet.FromPod, true)
	r.enroll(p)
	r.wantTC(r.peer(p), r.programs.TCID)
}

func TestALinkWithoutAPinEndsWhenThePlanDropsItsPart(t *testing.T) {
	r := newRig(t)
	r.needTCX()
	r.withoutBuiltIns()
	plans := map[string][]kernel.Part{
		"both": {{Name: "kept", Outbound: r.programs.TC}, {Name: "dropped", Inbound: r.programs.TC}},
		"one":  {{Name: "kept", Outbound: r.programs.TC}},
	}
	r.cfg.LoadPlan = func(_ context.Context, name string) ([]kernel.Part, error) { return plans[name], nil }
	r.start()
	// An earlier sandbox that has lost its interface can never be in order, and must not count.
	earlier, p := r.pod(1), r.pod(1)
	r.give(earlier, "one")
	r.must(earlier.Netlink.LinkDel(testnet.Link(earlier.Veths[0].Index)))
	p.UID = earlier.UID
	r.give(p, "both")
	given := r.watchAll(p)

	pins, err := filepath.Glob(r.cfg.PinPath + "/programs/parts/*/dropped@*")
	if len(pins) != 1 {
		t.Fatalf("the part has the pins %q: %v", pins, err)
	}
	r.must(os.Remove(pins[0]))
	r.wantHints(given, p)
	r.awaitLeak(p, testnet.ToPod, false)
	r.give(p, "one")
	r.awaitLeak(p, testnet.ToPod, true)
	r.awaitLeak(p, testnet.FromPod, false)
}

func TestATeardownDetachesLinksThatOnlyTheWatcherHolds(t *testing.T) {
	r := newRig(t)
	r.start()
	leaving, staying := r.enroll(r.pod(1)), r.enroll(r.pod(1))
	given := r.watchAll(leaving, staying)
	r.must(errors.Join(os.RemoveAll(r.marker(leaving)), os.RemoveAll(r.marker(staying))))
	r.wantHints(given, leaving, staying)

	r.remove(leaving)
	r.wantBare(leaving)
	r.wantXDP(staying, staying.Veths[0], r.programs.XDPID)
}
