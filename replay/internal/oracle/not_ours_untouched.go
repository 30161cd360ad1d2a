package oracle

import "fmt"

// not-ours-untouched: the programs of others are never replaced or removed.

func (o *Oracle) checkForeignProgramsRemain(c *Call) {
	for _, s := range c.pod.living {
		if s.Truth.XDP.Foreign != s.before.XDP.Foreign || s.Truth.TC.Foreign != s.before.TC.Foreign {
			o.violated(c.pod, NotOursUntouched, fmt.Sprintf("someone else's program is gone after %s", c.Op))
		}
	}
}
