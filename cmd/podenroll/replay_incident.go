package main

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/podenroll/podenroll/cmd/podenroll/internal/timeline"
	"github.com/podenroll/podenroll/internal/plain"
	"github.com/podenroll/podenroll/replay"
)

// podFilter is --pod. The zero podFilter lets every pod pass.
type podFilter struct {
	pattern *regexp.Regexp
	// matched tells that some pod has passed.
	matched bool
}

func newPodFilter(pattern string) podFilter {
	if pattern == "" {
		return podFilter{}
	}
	expression := strings.ReplaceAll(regexp.QuoteMeta(strings.ToValidUTF8(pattern, "\ufffd")), `\*`, ".*")
	return podFilter{pattern: regexp.MustCompile("(?s)^" + expression + "$")}
}

// passes is also true of what happens to the whole node, which has no UID.
func (f *podFilter) passes(name, uid string) bool {
	if f.pattern == nil || uid == "" {
		return true
	}
	matches := f.pattern.MatchString(name) || f.pattern.MatchString(uid)
	f.matched = f.matched || matches
	return matches
}

func (f *podFilter) narrow(report *replay.Report) {
	report.Unenforced = slices.DeleteFunc(report.Unenforced, func(u replay.Unenforced) bool { return !f.passes(u.Pod, u.UID) })
}

type unenforcedJSON struct {
	Pod       string    `json:"pod"`
	UID       string    `json:"uid"`
	Still     bool      `json:"still"`
	Seconds   float64   `json:"seconds"`
	Spells    int       `json:"spells"`
	Since     float64   `json:"since"`
	SinceTime time.Time `json:"sinceTime,omitzero"`
	Cause     string    `json:"cause"`
	Routine   bool      `json:"routine"`
}

func newUnenforcedJSON(u *replay.Unenforced, began time.Time) unenforcedJSON {
	j := unenforcedJSON{Pod: u.Pod, UID: u.UID, Still: u.Still, Seconds: u.Total.Seconds(), Spells: u.Spells, Since: u.Since.Seconds(), Cause: u.Cause, Routine: u.Routine}
	if !began.IsZero() {
		j.SinceTime = began.Add(u.Since)
	}
	return j
}

// shownUnenforced is how many pods a summary lists, of those that still are unenforced and of the others.
const shownUnenforced = 10

// incidentSummary returns the lines that end the play of a recording. They are safe for a terminal.
func incidentSummary(report *replay.Report, pattern string) (lines []string) {
	lines = truncationLines(report)
	scope := ""
	if pattern != "" {
		scope = fmt.Sprintf(" among %q", pattern)
	}
	all := report.Unenforced
	still := len(all)
	if i := slices.IndexFunc(all, func(u replay.Unenforced) bool { return !u.Still }); i >= 0 {
		still = i
	}
	switch {
	case report.Observed:
		return append(lines, "The daemon only observed, and enforced no pod.")
	case len(all) == 0:
		return append(lines, fmt.Sprintf("No wanted pod%s was unenforced, as far as the daemon knew.", scope))
	}
	lines = append(lines, fmt.Sprintf("Unenforced%s, as far as the daemon knew: %s, %d still at the end.", scope, counted(len(all), "pod"), still))
	return slices.Concat(lines, unenforcedLines(all[:still], report.Began), pastLines(all[still:], report.Began))
}

// pastLines sums up the pods that only had their first set-up, which would crowd out the others.
func pastLines(pods []replay.Unenforced, began time.Time) []string {
	var troubled, routine []replay.Unenforced
	for _, u := range pods {
		if u.Routine {
			routine = append(routine, u)
		} else {
			troubled = append(troubled, u)
		}
	}
	if len(routine) < 2 {
		return unenforcedLines(pods, began)
	}
	slowest := &routine[0]
	summed := fmt.Sprintf("  was    %d pods until they were set up, at the first attempt; the longest %s, for %v", len(routine), slowest.Pod, timeline.Rounded(slowest.Total))
	return append(unenforcedLines(troubled, began), plain.Text(summed))
}

// truncationLines returns one line for a recording that was cut short, and otherwise none.
func truncationLines(report *replay.Report) []string {
	if !report.Truncated {
		return nil
	}
	return []string{fmt.Sprintf("The recording is truncated: nothing is known after %s.", timeline.Stamp(report.Began, report.Elapsed))}
}

func unenforcedLines(pods []replay.Unenforced, began time.Time) (lines []string) {
	for i, u := range pods {
		word, from := "was  ", "from"
		if u.Still {
			word, from = "STILL", "since"
		}
		if i == shownUnenforced {
			return append(lines, fmt.Sprintf("  %s  %d more, for up to %v each: see --pod or --json", word, len(pods)-i, timeline.Rounded(u.Total)))
		}
		if u.Spells > 1 {
			from = fmt.Sprintf("in %d spells, the last %s", u.Spells, from)
		}
		lines = append(lines, plain.Text(fmt.Sprintf("  %s  %s  for %v %s %s  (%s)", word, u.Pod, timeline.Rounded(u.Total), from, timeline.Stamp(began, u.Since), u.Cause)))
	}
	return lines
}
