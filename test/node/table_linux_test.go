package node

import (
	"fmt"
	"io"
	"text/tabwriter"

	"github.com/podenroll/podenroll/test/node/internal/wire"
)

// table has a row for each case that ran to its end.
type table struct{ rows []row }

type row struct {
	testCase, gate string
	wire.Packets
}

func (results *table) add(testCase string, g gate, arrived wire.Packets) {
	results.rows = append(results.rows, row{testCase, g.name, arrived})
}

func (results *table) print(out io.Writer) {
	w := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	defer w.Flush()
	fmt.Fprintln(w, "CASE\tGATE\tFORBIDDEN OUT\tFORBIDDEN IN\tPERMITTED OUT\tPERMITTED IN")
	for _, r := range results.rows {
		fmt.Fprintf(w, "%s\t%s\t%d\t%d\t%d\t%d\n", r.testCase, r.gate, r.ForbiddenOut, r.ForbiddenIn, r.PermittedOut, r.PermittedIn)
	}
}
