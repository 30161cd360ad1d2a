package testnet

import (
	"encoding/binary"
	"errors"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
)

// The names of the programs that LoadPrograms loads.
const (
	XDPName = "test_xdp"
	TCName  = "test_tc"
)

const (
	xdpDrop, xdpPass     = 1, 2
	tcNext, tcOK, tcDrop = -1, 0, 2
)

// Programs is one load of the test dataplane. Each program drops [Forbidden]
// packets, counts [Permitted] ones, and hands everything else on.
type Programs struct {
	XDP, TC     *ebpf.Program
	XDPID, TCID ebpf.ProgramID

	counts *ebpf.Map
}

// LoadPrograms loads the test dataplane anew.
func LoadPrograms() (*Programs, error) { return loadPrograms(tcNext) }

// loadPrograms takes what the TC program returns for a packet that it does not drop.
func loadPrograms(tcPass int32) (_ *Programs, err error) {
	p := &Programs{}
	defer func() {
		if err != nil {
			_ = p.Close()
		}
	}()
	p.counts, err = ebpf.NewMap(&ebpf.MapSpec{Name: "test_counts", Type: ebpf.Array, KeySize: 4, ValueSize: 8, MaxEntries: 2})
	if err != nil {
		return nil, err
	}
	const xdpData, skbData = 0, 76 // in struct xdp_md and struct __sk_buff
	p.XDP, err = loadProgram(ebpf.XDP, XDPName, p.code(0, xdpData, xdpDrop, xdpPass))
	if err != nil {
		return nil, err
	}
	p.TC, err = loadProgram(ebpf.SchedCLS, TCName, p.code(1, skbData, tcDrop, tcPass))
	if err != nil {
		return nil, err
	}
	p.XDPID, err = ProgramID(p.XDP)
	if err != nil {
		return nil, err
	}
	p.TCID, err = ProgramID(p.TC)
	return p, err
}

func (p *Programs) code(counter int64, data int16, drop, pass int32) asm.Instructions {
	const payload = 14 + 20 + 8 // Ethernet, IPv4, UDP
	word := func(k Kind) int32 { return int32(binary.NativeEndian.Uint32([]byte(k))) }
	return asm.Instructions{
		asm.LoadMem(asm.R2, asm.R1, data, asm.Word),
		asm.LoadMem(asm.R3, asm.R1, data+4, asm.Word),
		asm.Mov.Reg(asm.R4, asm.R2),
		asm.Add.Imm(asm.R4, payload+4),
		asm.JGT.Reg(asm.R4, asm.R3, "pass"),
		asm.LoadMem(asm.R4, asm.R2, payload, asm.Word),
		asm.JEq.Imm(asm.R4, word(Forbidden), "drop"),
		asm.JNE.Imm(asm.R4, word(Permitted), "pass"),

		asm.StoreImm(asm.RFP, -4, counter, asm.Word),
		asm.LoadMapPtr(asm.R1, p.counts.FD()),
		asm.Mov.Reg(asm.R2, asm.RFP),
		asm.Add.Imm(asm.R2, -4),
		asm.FnMapLookupElem.Call(),
		asm.JEq.Imm(asm.R0, 0, "pass"),
		asm.Mov.Imm(asm.R1, 1),
		asm.StoreXAdd(asm.R0, asm.R1, asm.DWord),

		asm.Mov.Imm(asm.R0, pass).WithSymbol("pass"),
		asm.Return(),
		asm.Mov.Imm(asm.R0, drop).WithSymbol("drop"),
		asm.Return(),
	}
}

// Seen returns how many Permitted packets each program has seen.
func (p *Programs) Seen() (xdp, tc uint64, err error) {
	err = errors.Join(p.counts.Lookup(uint32(0), &xdp), p.counts.Lookup(uint32(1), &tc))
	return xdp, tc, err
}

// Close lets go of the programs. They stay loaded while they are attached.
func (p *Programs) Close() error { return errors.Join(p.XDP.Close(), p.TC.Close(), p.counts.Close()) }

// PassProgram loads an XDP or SchedCLS program that hands every packet on.
func PassProgram(kind ebpf.ProgramType, name string) (*ebpf.Program, error) {
	verdict := int32(tcNext)
	if kind == ebpf.XDP {
		verdict = xdpPass
	}
	return loadProgram(kind, name, asm.Instructions{asm.Mov.Imm(asm.R0, verdict), asm.Return()})
}

func loadProgram(kind ebpf.ProgramType, name string, code asm.Instructions) (*ebpf.Program, error) {
	return ebpf.NewProgram(&ebpf.ProgramSpec{Name: name, Type: kind, Instructions: code, License: "Apache-2.0"})
}

// ProgramID returns the kernel's number for prog.
func ProgramID(prog *ebpf.Program) (ebpf.ProgramID, error) {
	info, err := prog.Info()
	if err != nil {
		return 0, err
	}
	id, _ := info.ID()
	return id, nil
}

// NewControlMap returns a control map with room for the given number of pods.
func NewControlMap(pods uint32) (*ebpf.Map, error) {
	const noPrealloc = 1 // BPF_F_NO_PREALLOC
	return ebpf.NewMap(&ebpf.MapSpec{Name: "test_control", Type: ebpf.Hash, KeySize: 8, ValueSize: 4, MaxEntries: pods, Flags: noPrealloc})
}
