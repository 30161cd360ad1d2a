package programs

import "github.com/cilium/ebpf/asm"

// zeroes is the set of registers that hold a literal 0 on some path.
type zeroes uint16

func (z zeroes) has(r asm.Register) bool { return z&(1<<r) != 0 }

func (z zeroes) with(r asm.Register, zero bool) zeroes {
	if zero {
		return z | 1<<r
	}
	return z &^ (1 << r)
}

// callerSaved are R0 to R5, which a call overwrites.
const callerSaved zeroes = 1<<asm.R6 - 1

// after returns the set once an instruction has run.
func (z zeroes) after(ins asm.Instruction) zeroes {
	class := ins.OpCode.Class()
	switch {
	case class.IsJump() && ins.OpCode.JumpOp() == asm.Call:
		return z &^ callerSaved
	case class.IsALU() && ins.OpCode.ALUOp() == asm.Mov && ins.OpCode.Source() == asm.ImmSource:
		return z.with(ins.Dst, ins.Constant == 0)
	case class.IsALU() && ins.OpCode.ALUOp() == asm.Mov:
		return z.with(ins.Dst, z.has(ins.Src))
	case class.IsALU(), class.IsLoad():
		return z.with(ins.Dst, false)
	}
	return z
}

// returnsZero reports whether a literal 0 reaches an exit of the main function. It
// misses one that comes from a map, a computation, a function or a tail call, and takes
// every branch for possible.
func returnsZero(code asm.Instructions) bool {
	at := map[asm.RawInstructionOffset]asm.Instruction{}
	for it := code.Iterate(); it.Next(); {
		at[it.Offset] = *it.Ins
	}
	reaching := map[asm.RawInstructionOffset]zeroes{0: 0}
	for todo := []asm.RawInstructionOffset{0}; len(todo) > 0; todo = todo[1:] {
		offset := todo[0]
		ins, exists := at[offset]
		switch {
		case !exists:
			continue
		case ins.OpCode.JumpOp() == asm.Exit && reaching[offset].has(asm.R0):
			return true
		}
		leaving := reaching[offset].after(ins)
		for _, next := range successors(offset, ins) {
			if before, seen := reaching[next]; !seen || leaving&^before != 0 {
				reaching[next] = before | leaving
				todo = append(todo, next)
			}
		}
	}
	return false
}

// successors returns where the function goes on after the instruction at an offset.
func successors(offset asm.RawInstructionOffset, ins asm.Instruction) []asm.RawInstructionOffset {
	next := offset + asm.RawInstructionOffset(ins.Size()/asm.InstructionSize)
	jump := func(by int64) asm.RawInstructionOffset { return asm.RawInstructionOffset(int64(next) + by) }
	switch op := ins.OpCode.JumpOp(); {
	case !ins.OpCode.Class().IsJump() || op == asm.Call:
		return []asm.RawInstructionOffset{next}
	case op == asm.Exit:
		return nil
	case op == asm.Ja && ins.OpCode.Class() == asm.Jump32Class:
		return []asm.RawInstructionOffset{jump(ins.Constant)}
	case op == asm.Ja:
		return []asm.RawInstructionOffset{jump(int64(ins.Offset))}
	}
	return []asm.RawInstructionOffset{next, jump(int64(ins.Offset))}
}
