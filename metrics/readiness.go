package metrics

import (
	"fmt"
	"net/http"

	"github.com/podenroll/podenroll/fsm"
)

// ReadyHandler answers 200 once the machine is synced and every pod known by
// then has had an attempt, and 503 with the reason until then. An attempt that
// failed counts, so one stuck pod does not hold up a DaemonSet's roll-out.
func ReadyHandler(machine *fsm.Machine) http.Handler { return check{machine, whyNotReady} }

// StrictHandler answers 200 only while the machine is ready and every wanted
// pod that has a sandbox is enforced. As a readiness probe, it stops a roll-out
// at the first node on which the new programs do not attach. For a machine that only
// observes, and so enforces nothing, it is [ReadyHandler].
func StrictHandler(machine *fsm.Machine) http.Handler { return check{machine, whyNotEnforced} }

type check struct {
	machine *fsm.Machine
	// problem is empty if the check passes.
	problem func(*fsm.Stats) string
}

func (c check) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	stats := c.machine.Stats()
	w.Header().Set("Cache-Control", "no-store")
	if problem := c.problem(&stats); problem != "" {
		http.Error(w, problem, http.StatusServiceUnavailable)
		return
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	fmt.Fprintln(w, "ok")
}

func whyNotReady(s *fsm.Stats) string {
	switch {
	case !s.Synced:
		return "the list of pods is not complete yet"
	case !s.Ready:
		return "some pods have not had their first attempt yet"
	}
	return ""
}

func whyNotEnforced(s *fsm.Stats) string {
	if problem := whyNotReady(s); problem != "" || s.Unenforced == 0 || s.Observing {
		return problem
	}
	return fmt.Sprintf("not enforced: %d of %d wanted pods", s.Unenforced, s.Wanted)
}
