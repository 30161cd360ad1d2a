package network

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel"
)

// row is one network, with one mechanism.
type row struct {
	mode     kernel.TCMode
	delivery string
	mtu      int
}

// table has a cell for each of the fields in each row that was measured.
type table map[row][]cell

func (c cell) String() string {
	text := string(cmp.Or(c.verdict, "fails"))
	if c.verdict == backend.Doubtful && c.leaks {
		text = "**doubtful, leaks**"
	}
	if c.harms {
		text += "; blocks it"
	}
	return text
}

// line returns a row of the manual's table, or "" if an MTU was not measured.
func (results table) line(mode kernel.TCMode, delivery string) string {
	texts := []string{delivery}
	for i := range fields {
		var byMTU []string
		for _, mtu := range mtus {
			cells := results[row{mode, delivery, mtu}]
			if cells == nil {
				return ""
			}
			byMTU = append(byMTU, cells[i].String())
		}
		texts = append(texts, strings.Join(slices.Compact(byMTU), " / "))
	}
	return "| " + strings.Join(texts, " | ") + " |\n"
}

// compareWithManual fails unless the manual has each measured line under its heading,
// and then prints what it should have.
func (results table) compareWithManual(t *testing.T) {
	manual, err := os.ReadFile("../../docs/networks.md")
	if err != nil {
		t.Fatal(err)
	}
	version := map[int]string{1: "6.1", 2: "6.12"}[len(mechanisms())]
	for _, mode := range mechanisms() {
		heading := fmt.Sprintf("### Linux %s, %s\n", version, mode)
		_, section, _ := strings.Cut(string(manual), heading)
		section, _, _ = strings.Cut(section, "\n#")

		measured, agrees := header(), true
		for _, d := range deliveries {
			line := results.line(mode, d.name)
			measured += line
			agrees = agrees && strings.Contains(section, line)
		}
		if !agrees {
			t.Errorf("docs/networks.md differs from what was measured, which follows")
			fmt.Printf("%s\n%s\n", heading, measured)
		}
	}
}

func header() string {
	names, rule := "| Delivery |", "| --- |"
	for _, f := range fields {
		names += " " + f.name + " |"
		rule += " --- |"
	}
	return names + "\n" + rule + "\n"
}
