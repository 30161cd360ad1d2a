package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/metrics"
)

// statusView words a status for people. All of its text goes through table,
// which makes it plain.
type statusView struct {
	out    io.Writer // only decides the colours
	status *metrics.Status
	text   strings.Builder
}

// node is a row for each pod, and the verdict.
func (v *statusView) node() {
	s := v.status
	rows := [][]cell{cells("NAMESPACE", "NAME", "INTENT", "PLAN", "STATE", "ENFORCED", "ANNOTATED", "ATTEMPTS", "SINCE", "REASON")}
	for i := range s.Pods {
		p := &s.Pods[i]
		since := p.Since
		if !p.FailingSince.IsZero() {
			since = p.FailingSince // the state itself changes with every retry
		}
		rows = append(rows, []cell{
			{text: cmp.Or(p.Namespace, "-")}, {text: cmp.Or(p.Name, p.UID)}, {text: intentText(p)}, {text: cmp.Or(p.Plan, "-")},
			stateCell(p.State), enforcedCell(p), annotatedCell(p),
			{text: strconv.Itoa(p.Attempts)}, {text: v.age(since)}, {text: reasonOrRemarks(p)},
		})
	}
	if !slices.ContainsFunc(s.Pods, func(p metrics.Pod) bool { return p.Plan != "" }) {
		rows = withoutColumn(rows, "PLAN")
	}
	if len(s.Pods) > 0 {
		v.table("", rows...)
		v.line("", 0)
	}
	v.verdict()
}

func (v *statusView) verdict() {
	s := v.status
	if s.Observing {
		v.line(fmt.Sprintf("This daemon only observes. Pods that it would change: %d.", s.WouldChange), yellow)
	}
	waiting := 0
	for i := range s.Pods {
		if p := &s.Pods[i]; p.Intent == fsm.Wanted && !p.Finished && !p.Enforced {
			waiting++
		}
	}
	waiting -= s.Unenforced
	switch {
	case s.Unenforced > 0:
		v.line(fmt.Sprintf("Not enforced: %d of %d wanted pods.", s.Unenforced, s.Wanted), red)
	case s.Wanted == 0:
		v.line("No pod is wanted.", 0)
	case waiting > 0:
		v.line(fmt.Sprintf("Enforced: %d of %d wanted pods. The others have no sandbox yet.", s.Wanted-waiting, s.Wanted), green)
	default:
		v.line(fmt.Sprintf("Enforced: %d of %[1]d wanted pods.", s.Wanted), green)
	}
	if s.Doubtful > 0 {
		v.line(fmt.Sprintf("Enforced, but packets could get past the programs: %d.", s.Doubtful), yellow)
	}
	if s.AnnotatedUnenforced > 0 {
		v.line(fmt.Sprintf("Annotated but not enforced: %d.", s.AnnotatedUnenforced), red)
	}
	if !s.Synced {
		v.line("Not ready: the list of pods is not complete yet.", yellow)
	} else if !s.Ready {
		v.line("Not ready: some pods have not had their first attempt yet.", yellow)
	}
	if s.PruneError != "" {
		v.line("Leftovers are not pruned: "+s.PruneError, yellow)
	}
}

// pods is all that is known about each pod.
func (v *statusView) pods() {
	for i := range v.status.Pods {
		if i > 0 {
			v.line("", 0)
		}
		p := &v.status.Pods[i]
		v.fields(p)
		v.hooks(p.Hooks)
		v.history(p.History)
	}
}

func (v *statusView) fields(p *metrics.Pod) {
	var rows [][]cell
	add := func(name string, value cell) {
		if value.text != "" {
			rows = append(rows, []cell{{text: name + ":"}, value})
		}
	}
	add("Name", cell{text: p.Name})
	add("Namespace", cell{text: p.Namespace})
	add("UID", cell{text: p.UID})
	add("IPs", cell{text: joinTexts(p.IPs)})
	if p.NetnsCookie != 0 {
		add("Sandbox", cell{text: fmt.Sprintf("%s (cookie %d)", p.NetnsPath, p.NetnsCookie)})
	}
	add("Intent", cell{text: intentText(p)})
	add("Plan", cell{text: p.Plan})
	state := stateCell(p.State)
	if !p.Since.IsZero() {
		state.text += " for " + v.age(p.Since)
	}
	add("State", state)
	add("Enforced", enforcedCell(p))
	add("Annotated", annotatedCell(p))
	add("Parts", cell{text: partsText(p)})
	if p.Error == "" {
		add("Reason", cell{text: reasonText(p)})
	}
	add("Failing op", cell{text: string(p.Op)})
	add("Error", cell{p.Error, red})
	add("Withdrawal", cell{p.WithdrawError, red})
	if !p.FailingSince.IsZero() {
		add("Attempts", cell{text: fmt.Sprintf("%d, failing for %s", p.Attempts, v.age(p.FailingSince))})
	} else if p.Attempts > 0 {
		add("Attempts", cell{text: strconv.Itoa(p.Attempts)})
	}
	if wait := p.NextRetry.Sub(v.status.Time); wait > 0 {
		add("Next retry", cell{text: "in " + wait.Round(time.Millisecond).String()})
	} else if !p.NextRetry.IsZero() {
		add("Next retry", cell{text: "now"})
	}
	if len(rows) > 0 {
		v.table("", rows...)
	}
}

func (v *statusView) hooks(hooks []metrics.Hook) {
	if len(hooks) == 0 {
		return
	}
	rows := [][]cell{cells("PART", "INTERFACE", "HOOK", "WANTED", "FOUND", "MODE", "AHEAD OF OURS", "VERDICT")}
	var remarks [][]cell
	for _, h := range hooks {
		row := cells(cmp.Or(h.Part, "-"), cmp.Or(h.Interface, "-"), h.Point, program(h.Wanted).String(), program(h.Found).String(), cmp.Or(h.Mode, "-"), "-")
		// An observer holds another load of the same program.
		if h.Found.ID != h.Wanted.ID && (!v.status.Observing || h.Found.ID == 0) {
			row[4].colour = red
		}
		var ahead []program
		for _, other := range h.Ahead {
			ahead = append(ahead, program(other))
			row[6] = cell{joinTexts(ahead), yellow}
		}
		rows = append(rows, append(row, verdictCell(h.Verdict)))
		for _, r := range remarksOn(&h) {
			remarks = append(remarks, []cell{{r.about(&h), r.colour}})
		}
	}
	if !slices.ContainsFunc(hooks, func(h metrics.Hook) bool { return namedPart(&h) != "" }) {
		rows = withoutColumn(rows, "PART")
	}
	v.text.WriteString("\nHooks:\n")
	v.table("  ", rows...)
	if len(remarks) > 0 {
		v.line("", 0)
		v.table("  ", remarks...)
	}
}

func (v *statusView) history(history []metrics.Transition) {
	if len(history) == 0 {
		return
	}
	rows := [][]cell{cells("TIME (UTC)", "AGE", "FROM", "TO", "REASON")}
	for _, t := range history {
		row := cells(t.Time.UTC().Format("15:04:05.000"), v.age(t.Time), t.From.String(), "", t.Reason)
		row[3] = stateCell(t.To)
		if t.Error != "" {
			row[4].text += ": " + t.Error
		}
		rows = append(rows, row)
	}
	v.text.WriteString("\nHistory:\n")
	v.table("  ", rows...)
}

// age goes by the daemon's clock, which need not agree with this machine's.
func (v *statusView) age(t time.Time) string {
	if t.IsZero() {
		return "-"
	}
	return duration.HumanDuration(max(v.status.Time.Sub(t), 0))
}
