package network

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel"
	"github.com/podenroll/podenroll/internal/inflight"
	"github.com/podenroll/podenroll/internal/testnet"
)

// heldChange sets a pod up so that a packet is held ahead of the guard. It returns a change that
// takes the guard from where that packet would have met it.
type heldChange struct {
	name  string
	setUp func(h *holder) (change func())
	// needsWait tells that with cls_bpf the packet passes unless the change waits for it.
	needsWait bool
}

var heldChanges = []heldChange{
	{"moves ahead", func(h *holder) func() {
		slow, guard := h.slow(), h.guard("guard")
		h.give(slow, guard)
		return func() { h.give(guard, slow) }
	}, true},
	{"gives way to a new part", func(h *holder) func() {
		slow, heir := h.slow(), h.guard("heir")
		h.give(slow, h.guard("guard"))
		return func() { h.give(heir, slow) }
	}, true},
	{"hands its work to an earlier part", func(h *holder) func() {
		slow, heir, idle := h.slow(), h.guard("first"), h.returning("idle", next)
		h.give(inbound("first", idle), slow, h.guard("last"))
		return func() { h.give(heir, slow, inbound("last", idle)) }
	}, true},
	{"moves up for a later part", func(h *holder) func() {
		slow, guard, last := h.slow(), h.guard("guard"), inbound("last", h.returning("last", next))
		h.give(slow, guard)
		return func() { h.give(slow, guard, last) }
	}, false},
	{"is behind a tail call, and replaced", replaceTailCaller, true},
	{"is replaced, and its map entry removed", removeEntryOfOldGuard, true},
}

func inbound(name string, prog *ebpf.Program) kernel.Part {
	return kernel.Part{Name: name, Inbound: prog}
}

func (h *holder) slow() kernel.Part { return inbound("slow", h.program("slow", h.code()...)) }

// guard returns a part with a newly loaded program that drops forbidden packets.
func (h *holder) guard(name string) kernel.Part {
	programs, err := testnet.LoadPrograms()
	h.must(err)
	h.closeLater(programs)
	return inbound(name, programs.TC)
}

func replaceTailCaller(h *holder) (change func()) {
	array, err := ebpf.NewMap(&ebpf.MapSpec{Type: ebpf.ProgramArray, KeySize: 4, ValueSize: 4, MaxEntries: 1})
	h.must(err)
	defer array.Close()
	info, err := array.Info()
	h.must(err)
	arrayID, _ := info.ID()
	guard := h.guard("guard")
	h.must(array.Put(uint32(0), guard.Inbound))
	// The slot is the packet's mark, zero. A constant one is compiled in, and outlasts its removal.
	const mark = 8
	jump := h.code(asm.LoadMapPtr(asm.R2, array.FD()), asm.LoadMem(asm.R3, asm.R1, mark, asm.Word), asm.FnTailCall.Call())
	h.give(inbound("guard", h.program("jump", jump...)))
	h.restart() // now only its pin keeps the array filled

	return func() {
		h.give(guard)
		h.must(testnet.Eventually(func() error {
			array, err := ebpf.NewMapFromID(arrayID)
			h.must(err)
			defer array.Close()
			var filledWith uint32
			if err := array.Lookup(uint32(0), &filledWith); errors.Is(err, ebpf.ErrKeyNotExist) {
				return nil
			}
			return errors.New("the old program's array is not emptied")
		}))
	}
}

// removeEntryOfOldGuard has a guard that judges only a pod with an entry, which a step keeps.
func removeEntryOfOldGuard(h *holder) (change func()) {
	managed, err := ebpf.NewMap(&ebpf.MapSpec{Type: ebpf.Hash, KeySize: 4, ValueSize: 4, MaxEntries: 1})
	h.must(err)
	h.closeLater(managed)
	h.cfg.Steps = map[string]backend.Step{"entry": kernel.MapEntries(func(backend.StepPod) []kernel.Entry {
		return []kernel.Entry{{Map: managed, Key: make([]byte, 4), Value: make([]byte, 4)}}
	})}
	h.restart()
	const drop = 2
	old := h.program("old", h.code(slices.Concat(
		asm.Instructions{
			asm.StoreImm(asm.RFP, -16, 0, asm.Word),
			asm.LoadMapPtr(asm.R1, managed.FD()),
			asm.Mov.Reg(asm.R2, asm.RFP),
			asm.Add.Imm(asm.R2, -16),
			asm.FnMapLookupElem.Call(),
			asm.JEq.Imm(asm.R0, 0, "end"),
		},
		unlessForbidden("end"),
		asm.Instructions{asm.Mov.Imm(asm.R0, drop), asm.Return()},
	)...)...)
	heir := h.guard("guard")
	h.give(kernel.Part{Name: "entry"}, kernel.Part{Name: "guard", Inbound: old, After: []string{"entry"}})
	return func() { h.give(heir) }
}

func TestAHeldPacketMeetsTheGuard(t *testing.T) {
	onEachMechanism(t, func(r *planRig) {
		h := newHolder(r)
		for _, c := range heldChanges {
			if h.leaksAcross(300*time.Millisecond, c.setUp(h)) {
				r.Errorf("the packet passes if the guard %s", c.name)
			}
			r.leave()
		}
	})
}

// This is the control of the test above.
func TestAHeldPacketPassesAfterAMerePause(t *testing.T) {
	h := newHolder(newPlanRig(t, bridged, kernel.Config{TCMode: kernel.TCClsBPF}))
	inflight.PauseOnly.Store(true)
	defer inflight.PauseOnly.Store(false)
	for _, c := range heldChanges {
		leaked := false
		for tries := 0; tries < 3 && !leaked; tries++ { // on a busy machine a change can outlast the hold
			leaked = h.leaksAcross(5*time.Second, c.setUp(h))
			h.leave()
		}
		if leaked != c.needsWait {
			t.Errorf("if the guard %s, the packet passes: %t, want %t", c.name, leaked, c.needsWait)
		}
	}
}
