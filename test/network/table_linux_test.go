package network

import (
	"cmp"
	"fmt"
	"os"
	"regexp"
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

func (results table) compareWithManual(t *testing.T) {
	for _, mode := range mechanisms() {
		var lines []string
		for _, d := range deliveries {
			lines = append(lines, results.line(mode, d.name))
		}
		compareSection(t, heading(t, mode), header(), lines)
	}
}

// heading names the running kernel and a mechanism, as the manual does.
func heading(t *testing.T, mode kernel.TCMode) string {
	release, err := os.ReadFile("/proc/sys/kernel/osrelease")
	if err != nil {
		t.Fatal(err)
	}
	return fmt.Sprintf("### Linux %s, %s", regexp.MustCompile(`^\d+\.\d+`).Find(release), mode)
}

// compareSection fails unless the manual has each measured line under the heading, and
// then prints what it should have.
func compareSection(t *testing.T, heading, head string, lines []string) {
	manual, err := os.ReadFile("../../docs/reference/networks.md")
	if err != nil {
		t.Fatal(err)
	}
	_, section, _ := strings.Cut(string(manual), heading+"\n")
	section, _, _ = strings.Cut(section, "\n#")
	if slices.ContainsFunc(lines, func(line string) bool { return !strings.Contains(section, line) }) {
		t.Errorf("docs/reference/networks.md differs from what was measured, which follows")
		fmt.Printf("%s\n\n%s%s\n", heading, head, strings.Join(lines, ""))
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
