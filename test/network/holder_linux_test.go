package network

import (
	"encoding/binary"
	"errors"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"

	"github.com/podenroll/podenroll/internal/testnet"
)

// holder makes programs that hold up one forbidden packet, as a CPU does that loses its turn.
type holder struct {
	*planRig
	// state has one number: the nanoseconds for which to hold the next such packet, then
	// isHolding, and zero to let it go.
	state *ebpf.Map
}

const isHolding = 1

func newHolder(r *planRig) *holder {
	state, err := ebpf.NewMap(&ebpf.MapSpec{Type: ebpf.Array, KeySize: 4, ValueSize: 8, MaxEntries: 1})
	r.must(err)
	r.closeLater(state)
	return &holder{planRig: r, state: state}
}

// unlessForbidden jumps to a label for any packet but a forbidden one. The packet is in R6.
func unlessForbidden(label string) asm.Instructions {
	const data, payload = 76, 14 + 20 + 8
	return asm.Instructions{
		asm.LoadMem(asm.R2, asm.R6, data, asm.Word),
		asm.LoadMem(asm.R3, asm.R6, data+4, asm.Word),
		asm.Mov.Reg(asm.R4, asm.R2),
		asm.Add.Imm(asm.R4, payload+4),
		asm.JGT.Reg(asm.R4, asm.R3, label),
		asm.LoadMem(asm.R4, asm.R2, payload, asm.Word),
		asm.JNE.Imm(asm.R4, int32(binary.NativeEndian.Uint32([]byte(testnet.Forbidden))), label),
	}
}

// code returns a TC program that holds the packet, and then runs the given code with the packet
// in R1 and R6. At the label "end" it hands the packet on.
func (h *holder) code(then ...asm.Instruction) asm.Instructions {
	const mostTurns = 1 << 23
	function := func(name string, first asm.Instruction) asm.Instruction {
		kind := &btf.FuncProto{Return: &btf.Int{Name: "int", Size: 4}}
		return btf.WithFuncMetadata(first.WithSymbol(name), &btf.Func{Name: name, Type: kind})
	}
	begin := asm.Instructions{function("hold", asm.Mov.Reg(asm.R6, asm.R1))}
	hold := asm.Instructions{
		asm.LoadMapValue(asm.R7, h.state.FD(), 0),
		asm.LoadMem(asm.R8, asm.R7, 0, asm.DWord),
		asm.JLE.Imm(asm.R8, isHolding, "then"),
		asm.Mov.Imm(asm.R1, isHolding),
		asm.StoreMem(asm.R7, 0, asm.R1, asm.DWord),
		asm.FnKtimeGetNs.Call(),
		asm.Add.Reg(asm.R0, asm.R8),
		asm.StoreMem(asm.RFP, -8, asm.R0, asm.DWord), // the deadline
		asm.Mov.Imm(asm.R1, mostTurns),
		asm.Instruction{OpCode: asm.LoadImmOp(asm.DWord), Dst: asm.R2, Src: asm.PseudoFunc, Constant: -1}.WithReference("turn"),
		asm.Mov.Reg(asm.R3, asm.RFP),
		asm.Add.Imm(asm.R3, -8),
		asm.Mov.Imm(asm.R4, 0),
		asm.FnLoop.Call(),
		asm.Mov.Reg(asm.R1, asm.R6).WithSymbol("then"),
	}
	turn := asm.Instructions{
		function("turn", asm.LoadMem(asm.R6, asm.R2, 0, asm.DWord)),
		asm.FnKtimeGetNs.Call(),
		asm.JGT.Reg(asm.R0, asm.R6, "stop"),
		asm.LoadMapValue(asm.R1, h.state.FD(), 0),
		asm.LoadMem(asm.R1, asm.R1, 0, asm.DWord),
		asm.JNE.Imm(asm.R1, isHolding, "stop"),
		asm.Mov.Imm(asm.R0, 0),
		asm.Return(),
		asm.Mov.Imm(asm.R0, 1).WithSymbol("stop"),
		asm.Return(),
	}
	end := asm.Instructions{asm.Mov.Imm(asm.R0, next).WithSymbol("end"), asm.Return()}
	return slices.Concat(begin, unlessForbidden("then"), hold, then, end, turn)
}

// leaksAcross reports whether a forbidden packet arrives that is held until change ends, or
// for at most limit.
func (h *holder) leaksAcross(limit time.Duration, change func()) bool {
	h.Helper()
	sender, receiver := h.listen(h.other), h.listen(h.pod)
	defer sender.Close()
	defer receiver.Close()
	target := netip.AddrPortFrom(h.pod.IPs[0], uint16(receiver.LocalAddr().(*net.UDPAddr).Port))
	send := func(payload string) error {
		_, err := sender.WriteToUDPAddrPort([]byte(payload), target)
		return err
	}
	if n := h.count(receiver, send); n > 0 {
		h.Fatalf("%d forbidden packets pass before the change", n)
	}

	h.must(h.state.Put(uint32(0), uint64(limit)))
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		_ = send(string(testnet.Forbidden)) // a drop can show as an error
	}()
	h.must(testnet.Eventually(func() error {
		var state uint64
		if err := h.state.Lookup(uint32(0), &state); err != nil || state == isHolding {
			return err
		}
		return errors.New("no packet is held")
	}))
	change()
	h.must(h.state.Put(uint32(0), uint64(0)))
	<-sent
	return h.count(receiver, send) > 0
}
