package kernel_test

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel"
	"github.com/podenroll/podenroll/internal/testnet"
)

// jumpSpec is a program that tail-calls an array's first slot, and lets every packet
// pass if that is empty.
func jumpSpec(kind ebpf.ProgramType, loadArray asm.Instruction) *ebpf.ProgramSpec {
	pass := map[ebpf.ProgramType]int32{ebpf.XDP: 2, ebpf.SchedCLS: -1}[kind]
	return &ebpf.ProgramSpec{Name: "jump", Type: kind, License: "Apache-2.0", Instructions: asm.Instructions{
		loadArray, asm.Mov.Imm(asm.R3, 0), asm.FnTailCall.Call(), asm.Mov.Imm(asm.R0, pass), asm.Return(),
	}}
}

func arraySpec() *ebpf.MapSpec {
	return &ebpf.MapSpec{Type: ebpf.ProgramArray, KeySize: 4, ValueSize: 4, MaxEntries: 2}
}

// staged is one load of a dataplane whose programs get to the test programs by two
// tail calls. Each also sits in its own array, which so refers to itself.
type staged struct {
	*rig
	judges  *testnet.Programs
	outer   map[ebpf.ProgramType]*ebpf.Map
	loaded  []ebpf.ProgramID
	handles []io.Closer
}

// loadEntries loads the first stage, for the next start.
func (r *rig) loadEntries() *staged {
	r.Helper()
	judges, err := testnet.LoadPrograms()
	r.must(err)
	s := &staged{rig: r, judges: judges, outer: map[ebpf.ProgramType]*ebpf.Map{}}
	s.loaded = []ebpf.ProgramID{judges.XDPID, judges.TCID}
	s.handles = []io.Closer{judges}
	r.Cleanup(s.letGo)
	r.cfg.XDP, s.outer[ebpf.XDP] = s.stage(ebpf.XDP)
	r.cfg.TC, s.outer[ebpf.SchedCLS] = s.stage(ebpf.SchedCLS)
	return s
}

func (s *staged) stage(kind ebpf.ProgramType) (*ebpf.Program, *ebpf.Map) {
	s.Helper()
	array, err := ebpf.NewMap(arraySpec())
	s.must(err)
	prog, err := ebpf.NewProgram(jumpSpec(kind, asm.LoadMapPtr(asm.R2, array.FD())))
	s.must(err)
	s.must(array.Put(uint32(1), prog))
	id, err := testnet.ProgramID(prog)
	s.must(err)
	s.loaded = append(s.loaded, id)
	s.handles = append(s.handles, array, prog)
	return prog, array
}

// fill loads a second stage, with arrays of its own, and returns its programs.
func (s *staged) fill() []ebpf.ProgramID {
	s.Helper()
	before := len(s.loaded)
	for kind, judge := range map[ebpf.ProgramType]*ebpf.Program{ebpf.XDP: s.judges.XDP, ebpf.SchedCLS: s.judges.TC} {
		middle, inner := s.stage(kind)
		s.must(errors.Join(inner.Put(uint32(0), judge), s.outer[kind].Put(uint32(0), middle)))
	}
	return s.loaded[before:]
}

// letGo closes the loader's descriptors.
func (s *staged) letGo() {
	for _, handle := range s.handles {
		s.must(handle.Close())
	}
	s.handles = nil
}

// startStaged starts a daemon with a new load, and leaves it the only holder.
func (r *rig) startStaged() *staged {
	r.Helper()
	s := r.loadEntries()
	s.fill()
	r.start()
	s.letGo()
	return s
}

// awaitEmptying returns once the kernel has emptied an array that was let go after
// all that came before.
func (r *rig) awaitEmptying() {
	r.Helper()
	canary := &staged{rig: r}
	canary.stage(ebpf.XDP)
	canary.letGo()
	r.awaitUnloaded(canary.loaded...)
}

func (r *rig) wantJudged(p *testnet.Pod) {
	r.Helper()
	r.awaitEmptying()
	if in, out := r.leaks(p, p.Veths[0]); in || out {
		r.Fatalf("forbidden packets pass: to the pod %t, from it %t", in, out)
	}
}

func (r *rig) pinnedArrays() int {
	r.Helper()
	pins, err := filepath.Glob(r.cfg.PinPath + "/programs/tailcalls/*/[0-9]*")
	r.must(err)
	return len(pins)
}

func TestTailCallsOutliveTheDaemon(t *testing.T) {
	eachTCMode(t, func(r *rig) {
		r.startStaged()
		p := r.enroll(r.pod(1))
		r.stop()
		r.wantJudged(p)

		// It is the pins that hold them.
		r.must(os.RemoveAll(r.cfg.PinPath + "/programs/tailcalls"))
		r.must(testnet.Eventually(func() error {
			if in, out := r.leaks(p, p.Veths[0]); !in || !out {
				return errors.New("the tail calls work without their pins")
			}
			return nil
		}))
	})
}

func TestArraysThatComeWithinReachAreKept(t *testing.T) {
	// The pins are counted before Close, which a daemon that is killed does not get to.
	checkUntilPinned := func(r *rig, p *testnet.Pod) {
		r.must(testnet.Eventually(func() error {
			r.inspect(p)
			if pins := r.pinnedArrays(); pins != 4 {
				return fmt.Errorf("%d arrays are pinned, want 4", pins)
			}
			return nil
		}))
	}
	for name, story := range map[string]func(*rig, *staged, *testnet.Pod){
		"before the attach": func(r *rig, s *staged, p *testnet.Pod) {
			s.fill()
			r.must(errors.Join(r.attach(p, backend.XDP), r.attach(p, backend.TC)))
			if pins := r.pinnedArrays(); pins != 4 {
				r.Fatalf("%d arrays are pinned, want 4", pins)
			}
		},
		"before a check": func(r *rig, s *staged, p *testnet.Pod) {
			r.enroll(p)
			s.fill()
			checkUntilPinned(r, p)
		},
		"before Close": func(r *rig, s *staged, p *testnet.Pod) {
			r.enroll(p)
			s.fill()
		},
		"after their pins were removed": func(r *rig, s *staged, p *testnet.Pod) {
			s.fill()
			r.enroll(p)
			r.must(os.RemoveAll(r.cfg.PinPath + "/programs/tailcalls"))
			checkUntilPinned(r, p)
		},
		"after a new mount": func(r *rig, s *staged, p *testnet.Pod) {
			s.fill()
			r.enroll(p)
			r.must(r.node.MountBPFFS())
			checkUntilPinned(r, r.enroll(p))
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			s, p := r.loadEntries(), r.pod(1)
			r.start()
			story(r, s, p)
			r.stop()
			s.letGo()
			r.wantJudged(p)
		})
	}
}

func TestArraysThatGoOutOfReachAreReleased(t *testing.T) {
	r := newRig(t)
	s := r.loadEntries()
	replaced := s.fill()
	r.start()
	p := r.enroll(r.pod(1))
	s.fill()
	r.stop()
	s.letGo()
	r.awaitUnloaded(replaced...)
	r.wantJudged(p)
}

func TestUpgradeReleasesArraysWithTheirLastPod(t *testing.T) {
	eachTCMode(t, func(r *rig) {
		old := r.startStaged()
		first, last := r.enroll(r.pod(1)), r.enroll(r.pod(1))
		r.withoutGap(func() {
			r.startStaged()
			r.enroll(first)
			r.stop()
			r.wantJudged(last) // by the old load, which only it still runs
			r.startStaged()
			r.enroll(last)
			r.awaitUnloaded(old.loaded...)
		}, first, last)
	})
}

func TestLastPodReleasesTheArrays(t *testing.T) {
	for name, leave := range map[string]func(*rig, *testnet.Pod){
		"opt-out": (*rig).remove,
		"deletion": func(r *rig, p *testnet.Pod) {
			r.must(errors.Join(p.Close(), r.node.Settle()))
			r.remove(p)
		},
		"Uninstall": func(r *rig, p *testnet.Pod) {
			r.stop()
			r.must(kernel.Uninstall(r.cfg, func(b *kernel.Backend) error { return remove(r.Context(), b, p.UID, p.Sandbox()) }))
			_, err := os.Stat(r.cfg.PinPath)
			r.wantError(err, os.ErrNotExist)
		},
		"teardown by a daemon that knows nothing of arrays": func(r *rig, p *testnet.Pod) {
			r.stop()
			arrays, aside := r.cfg.PinPath+"/programs/tailcalls", r.node.BPFFS+"/aside"
			r.must(os.Rename(arrays, aside))
			r.upgrade()
			r.remove(p)
			r.must(os.Rename(aside, arrays))
			r.start()
		},
	} {
		t.Run(name, func(t *testing.T) {
			eachTCMode(t, func(r *rig) {
				s := r.startStaged()
				first := r.enroll(r.pod(1))
				r.remove(first)
				r.awaitEmptying() // the daemon still needs them, for the next pod
				last := r.enroll(r.pod(1))
				r.remove(r.enroll(first))
				r.wantJudged(last)
				leave(r, last)
				r.stop()
				r.awaitUnloaded(s.loaded...)
			})
		})
	}
}

func TestAProgramThatIsNotAttachedPinsNoArray(t *testing.T) {
	r := newRig(t)
	p := r.pod(1)
	foreign, _ := r.passProgram(ebpf.XDP, "foreign")
	r.must(p.SetXDP(p.Veths[0], foreign, 0))
	s := r.startStaged()
	r.wantError(r.attach(p, backend.XDP), backend.ErrOccupied)
	r.stop()
	r.awaitUnloaded(s.loaded...)
}

// loadStagedExample starts a daemon on an object that gets to the example's XDP
// program, or to one that lets all pass, by two tail calls.
func (r *rig) loadStagedExample(last string) {
	r.Helper()
	spec := r.exampleSpec(ebpf.AttachNone)
	for array, callee := range map[string]string{"outer": "middle", "inner": last, "unused": "unverifiable"} {
		spec.Maps[array] = arraySpec()
		spec.Maps[array].Name = array
		spec.Maps[array].Pinning = ebpf.PinByName
		spec.Maps[array].Contents = []ebpf.MapKV{{Key: uint32(0), Value: callee}}
	}
	for name, array := range map[string]string{"entry": "outer", "middle": "inner"} {
		spec.Programs[name] = jumpSpec(ebpf.XDP, asm.LoadMapPtr(asm.R2, 0).WithReference(array))
	}
	spec.Programs["lenient"] = &ebpf.ProgramSpec{Type: ebpf.XDP, Instructions: asm.Instructions{asm.Mov.Imm(asm.R0, 2), asm.Return()}}
	spec.Programs["unverifiable"] = &ebpf.ProgramSpec{Type: ebpf.XDP, Instructions: asm.Instructions{asm.Return()}}
	r.stop()
	var err error
	r.daemon, err = kernel.LoadSpec(kernel.Object{XDP: "entry"}, spec, r.cfg)
	r.must(err)
	r.closeLater(r.daemon)
}

func TestLoadKeepsTailCallsAndNeverRedirectsThem(t *testing.T) {
	r := newRig(t)
	r.loadStagedExample(exampleObject.XDP)
	p := r.enroll(r.pod(1))
	arrived := r.deniedTraffic(p, func() {
		r.stop()
		r.awaitEmptying()
		r.loadStagedExample("lenient")
		r.awaitEmptying()
	})
	if arrived {
		t.Error("a denied packet arrived while the pod ran the first load")
	}
	if !r.deniedTraffic(p, func() { r.enroll(p) }) {
		t.Error("no denied packet arrived under the second load, which lets all pass")
	}
}

//go:generate sh ../../examples/authz/bpf/build.sh testdata/staged.c

func TestLoadKeepsTheTailCallsOfACompiledObject(t *testing.T) {
	r := newRig(t)
	r.cfg.XDP, r.cfg.TC = nil, nil
	var err error
	r.daemon, err = kernel.Load(kernel.Object{Path: "testdata/staged.o", Inbound: "entry"}, r.cfg)
	r.must(err)
	r.closeLater(r.daemon)
	p := r.enroll(r.pod(1))
	if r.deniedTraffic(p, func() { r.stop(); r.awaitEmptying() }) || r.pinnedArrays() != 2 {
		t.Errorf("a denied packet arrived, or not 2 but %d arrays are pinned", r.pinnedArrays())
	}
	r.must(os.RemoveAll(r.cfg.PinPath + "/programs/tailcalls"))
	r.must(testnet.Eventually(func() error {
		if !r.deniedTraffic(p, func() {}) {
			return errors.New("the tail calls work without their pins")
		}
		return nil
	}))
}
