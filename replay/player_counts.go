package replay

import (
	"slices"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm"
)

// ops is fsm.Ops, fetched once.
var ops = fsm.Ops()

// counts are calls by op, since some mark.
type counts struct {
	mark    int
	byOp    [16]int // by their place in ops
	ofSteps map[backend.Op]int
}

func (c *counts) add(op backend.Op, mark int) {
	if c.mark != mark {
		*c = counts{mark: mark}
	}
	if i := slices.Index(ops, op); i >= 0 {
		c.byOp[i]++
		return
	}
	if c.ofSteps == nil {
		c.ofSteps = map[backend.Op]int{}
	}
	c.ofSteps[op]++
}

func (c *counts) since(mark int, op backend.Op) int {
	if c.mark != mark {
		return 0
	}
	if i := slices.Index(ops, op); i >= 0 {
		return c.byOp[i]
	}
	return c.ofSteps[op]
}

// mark sets all counts to zero, by making them out of date.
func (p *player) mark(*Step) {
	p.marks++
	p.unused = nil
	p.oracle.ResetLateChecks()
}
