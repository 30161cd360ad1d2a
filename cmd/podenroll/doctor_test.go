package main

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/podenroll/podenroll/backend/kernel"
)

func TestDoctorReport(t *testing.T) {
	checks := []kernel.Check{
		{Name: "kernel", Verdict: kernel.CheckOK, Found: "Linux 6.1"},
		{Name: "tcx", Verdict: kernel.CheckWarning, Found: "not supported", Advice: "use Linux 6.6"},
	}
	var out strings.Builder
	if err := reportChecks(&out, checks, false); err != nil {
		t.Errorf("a warning should leave the exit status 0: %v", err)
	}
	want := `ok       kernel         Linux 6.1
warning  tcx            not supported
                        To do: use Linux 6.6.
`
	if diff := cmp.Diff(want, out.String()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}

	checks[1].Verdict = kernel.CheckFailed
	out.Reset()
	var exit exitError
	if !errors.As(reportChecks(&out, checks, true), &exit) || exit.status != exitFailed {
		t.Errorf("a failed check gives the exit status %d, want %d", exit.status, exitFailed)
	}
	var decoded []kernel.Check
	if err := json.Unmarshal([]byte(out.String()), &decoded); err != nil || !cmp.Equal(decoded, checks) {
		t.Errorf("the JSON does not give the checks back: %v\n%s", err, out.String())
	}
}
