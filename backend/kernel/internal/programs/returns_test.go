package programs

import (
	"testing"

	"github.com/cilium/ebpf/asm"
)

// by gives a jump its offset, as the kernel's copy of a program has it.
func by(offset int16, jump asm.Instruction) asm.Instruction {
	jump.Offset = offset
	return jump
}

func TestReturnsZero(t *testing.T) {
	zero, next, exit := asm.Mov.Imm(asm.R0, 0), asm.Mov.Imm32(asm.R0, -1), asm.Return()
	ifR1 := func(skip int16) asm.Instruction { return by(skip, asm.JEq.Imm(asm.R1, 0, "")) }
	for name, c := range map[string]struct {
		code asm.Instructions
		want bool
	}{
		"always":                 {asm.Instructions{zero, exit}, true},
		"never":                  {asm.Instructions{next, exit}, false},
		"overwritten":            {asm.Instructions{zero, next, exit}, false},
		"on a branch":            {asm.Instructions{zero, ifR1(1), next, exit}, true},
		"jumped over":            {asm.Instructions{next, by(1, asm.Ja.Label("")), zero, exit}, false},
		"past a wide load":       {asm.Instructions{zero, ifR1(3), asm.LoadImm(asm.R2, 1<<40, asm.DWord), next, exit}, true},
		"kept across a call":     {asm.Instructions{asm.Mov.Imm(asm.R6, 0), asm.FnKtimeGetNs.Call(), asm.Mov.Reg(asm.R0, asm.R6), exit}, true},
		"a helper's result":      {asm.Instructions{zero, asm.FnRedirect.Call(), exit}, false},
		"computed":               {asm.Instructions{zero, asm.Add.Imm(asm.R0, 2), exit}, false},
		"in a loop's next round": {asm.Instructions{next, ifR1(2), zero, by(-3, asm.Ja.Label("")), exit}, true},
		"in another function":    {asm.Instructions{next, exit, zero, exit}, false},
	} {
		if got := returnsZero(c.code); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
