// Command summary reads the output of make bench, and prints one line for each requirement: its
// name, the figure, the requirement, and "met" or "missed".
package main

import (
	"bufio"
	"fmt"
	"io"
	"math"
	"os"
	"regexp"
	"strconv"
	"strings"
	"text/tabwriter"
)

// figures has each metric by "benchmark unit", as in "Lifecycle x-workqueue".
type figures map[string]float64

// cores matches the suffix that go test gives a benchmark's name.
var cores = regexp.MustCompile(`-\d+$`)

func read(output io.Reader) (figures, error) {
	all := figures{}
	lines := bufio.NewScanner(output)
	for lines.Scan() {
		fields := strings.Fields(lines.Text())
		if len(fields) < 4 || !strings.HasPrefix(fields[0], "Benchmark") {
			continue
		}
		name := cores.ReplaceAllString(strings.TrimPrefix(fields[0], "Benchmark"), "")
		for i := 2; i+1 < len(fields); i += 2 {
			if value, err := strconv.ParseFloat(fields[i], 64); err == nil {
				all[name+" "+fields[i+1]] = value
			}
		}
	}
	return all, lines.Err()
}

// get returns NaN for a metric that the run does not have. That meets no requirement.
func (f figures) get(key string) float64 {
	if value, measured := f[key]; measured {
		return value
	}
	return math.NaN()
}

func write(w io.Writer, f figures) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, r := range rows {
		figure := r.figure(f)
		shown, bound, verdict := strconv.FormatFloat(figure, 'g', 4, 64)+r.unit, "at most", "missed"
		if math.IsNaN(figure) {
			shown = "not measured"
		}
		if r.atLeast {
			bound = "at least"
		}
		if r.atLeast && figure >= r.required || !r.atLeast && figure <= r.required {
			verdict = "met"
		}
		fmt.Fprintf(table, "%s\t%s\t%s %.4g%s\t%s\n", r.name, shown, bound, r.required, r.unit, verdict)
	}
	return table.Flush()
}

func main() {
	f, err := read(os.Stdin)
	if err == nil {
		err = write(os.Stdout, f)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "summary:", err)
		os.Exit(1)
	}
}
