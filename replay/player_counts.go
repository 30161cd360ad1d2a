package replay

import (
	"slices"

	"github.com/podenroll/podenroll/backend"
)

// counts are calls by op, since some mark.
type counts struct {
	mark int
	byOp [16]int
}

func (c *counts) add(op backend.Op, mark int) {
	if c.mark != mark {
		*c = counts{mark: mark}
	}
	c.byOp[slices.Index(ops, op)]++
}

func (c *counts) since(mark int, op backend.Op) int {
	if c.mark != mark {
		return 0
	}
	return c.byOp[slices.Index(ops, op)]
}

// mark sets all counts to zero, by making them out of date.
func (p *player) mark(*Step) {
	p.marks++
	p.oracle.ResetLateChecks()
}
