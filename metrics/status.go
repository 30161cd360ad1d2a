package metrics

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm"
)

// StatusHandler answers with a [Status] of every pod. "podenroll status" reads
// it at the path /status.
//
// With the query ?pod=NAMESPACE/NAME, ?pod=NAME or ?pod=UID it has only the pods
// that match, each with its history, and no pod if none does. Several can match:
// a deleted pod is held beside its successor for as long as its sandbox runs.
func StatusHandler(machine *fsm.Machine) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		query, err := url.ParseQuery(r.URL.RawQuery)
		if err != nil {
			http.Error(w, fmt.Sprintf("bad query: %v", err), http.StatusBadRequest)
			return
		}
		body, err := json.Marshal(newStatus(machine, query.Get("pod")))
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		_, _ = w.Write(append(body, '\n')) // fails only if the client has left
	})
}

func newStatus(machine *fsm.Machine, only string) Status {
	pods := []Pod{}
	for _, s := range machine.Statuses() {
		switch only {
		case "":
			pods = append(pods, newPod(&s, nil))
		case s.Pod.UID, s.Pod.MirrorUID, s.Pod.Name, s.Pod.String():
			pods = append(pods, newPod(&s, machine.History(s.Pod.UID)))
		}
	}
	// The time is read last. Otherwise:
	//  1. Stats gives the time.
	//  2. A pod changes its state.
	//  3. Statuses shows that pod with a Since in the future.
	stats := machine.Stats()
	return Status{
		Version: StatusVersion, Time: stats.Time.UTC(), Synced: stats.Synced, Ready: stats.Ready,
		Wanted: stats.Wanted, Unenforced: stats.Unenforced, Doubtful: stats.Doubtful, AnnotatedUnenforced: stats.FalseClaims,
		Observing: stats.Observing, WouldChange: stats.WouldChange,
		PruneError: errorText(stats.ListErr), Pods: pods,
	}
}

func newPod(s *fsm.Status, history []fsm.Transition) Pod {
	p := Pod{
		UID: s.Pod.UID, Namespace: s.Pod.Namespace, Name: s.Pod.Name, IPs: s.Pod.IPs,
		Intent: s.Pod.Intent, Plan: s.Pod.Plan, Finished: s.Pod.Finished, Deleted: s.Deleted,
		State: s.State, Since: s.Since.UTC(),
		Enforced: s.Enforced, Doubtful: s.Doubtful, Protected: s.Protected, Inspected: s.Inspected, Annotated: s.Pod.Annotated,
		NetnsCookie: s.Sandbox.Cookie, NetnsPath: s.Sandbox.Path, Would: s.Would,
		Op: s.Op, Error: errorText(s.Err), WithdrawError: errorText(s.WithdrawErr),
		Attempts: s.Failures, FailingSince: s.FailingSince.UTC(), NextRetry: s.NextRetry.UTC(),
	}
	if s.Report.Running {
		p.Parts = map[string]string{}
		for part, finding := range s.Report.Parts {
			p.Parts[backend.Part(part).String()] = finding.Condition.String()
		}
	}
	for _, part := range s.Report.Named {
		p.NamedParts = append(p.NamedParts, newPart(&part))
	}
	for _, h := range s.Report.Hooks {
		p.Hooks = append(p.Hooks, Hook{
			Part: h.Part, Interface: h.Interface, Point: h.Point, Mode: h.Mode, Wanted: Program(h.Want), Found: Program(h.Found),
			Ahead: newPrograms(h.Ahead), Skipped: newPrograms(h.Skipped), Verdict: h.Verdict, Cause: h.Cause,
		})
	}
	for _, t := range history {
		p.History = append(p.History, Transition{Time: t.Time.UTC(), From: t.From, To: t.To, Reason: t.Reason, Op: t.Op, Error: errorText(t.Err)})
	}
	return p
}

func newPart(from *backend.PartReport) Part {
	part := Part{Name: from.Name, Owned: from.Owned, Surplus: from.Surplus}
	if !from.Surplus {
		part.Condition = from.Condition.String()
	}
	return part
}

func newPrograms(from []backend.Program) (programs []Program) {
	for _, program := range from {
		programs = append(programs, Program(program))
	}
	return programs
}

func errorText(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}
