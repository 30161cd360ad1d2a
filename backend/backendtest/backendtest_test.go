package backendtest_test

import (
	"context"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/backendtest"
	"github.com/podenroll/podenroll/backend/fake"
)

const bugVariable = "BACKENDTEST_BUG"

type buggyWorld struct {
	*fake.Kernel
	bug string
}

func (w buggyWorld) Start(program string) (backend.Backend, error) {
	b, err := w.Kernel.Start(program)
	return buggyBackend{b, w}, err
}

type buggyBackend struct {
	backend.Backend
	buggyWorld
}

func (b buggyBackend) Inspect(ctx context.Context, uid string, sandbox backend.Sandbox) (backend.Report, error) {
	report, err := b.Backend.Inspect(ctx, uid, sandbox)
	xdp := &report.Parts[backend.XDP]
	switch {
	case b.bug == "trusts a pin" && xdp.Owned, b.bug == "takes any load for current" && xdp.Condition == backend.Outdated:
		xdp.Condition = backend.Current
	case b.bug == "takes every orphan for gone" && sandbox.Cookie == 0:
		report = backend.Report{Parts: [3]backend.Finding{{Owned: report.Owned()}, {Owned: report.Owned()}, {Owned: report.Owned()}}}
	}
	report.Hooks = slices.Clone(report.Hooks)
	for i := range report.Hooks {
		b.misjudge(&report.Hooks[i])
	}
	return report, err
}

func (b buggyBackend) misjudge(hook *backend.Hook) {
	switch {
	case b.bug == "gives no verdict":
		hook.Verdict, hook.Cause = "", ""
	case hook.Verdict != backend.Doubtful:
	case b.bug == "has no doubts":
		hook.Verdict, hook.Cause = backend.Covered, ""
	case b.bug == "gives no cause":
		hook.Cause = ""
	case b.bug == "enforces a bypassed hook":
		hook.Verdict = backend.Bypassed
	}
}

func TestABackendNeedsNoVerdicts(t *testing.T) {
	backendtest.Run(t, func(*testing.T) backend.World { return buggyWorld{fake.NewKernel(), "gives no verdict"} })
}

func (b buggyBackend) Detach(ctx context.Context, uid string, sandbox backend.Sandbox, part backend.Part) error {
	switch {
	case b.bug == "leaks control state" && part == backend.Control:
		return nil
	case b.bug == "removes others' programs" && part == backend.TC:
		_ = b.SetForeign(uid, part, false)
	}
	return b.Backend.Detach(ctx, uid, sandbox, part)
}

// The suite fails a test, so it runs on each bug in a process of its own.
func TestCatchesBugs(t *testing.T) {
	if bug := os.Getenv(bugVariable); bug != "" {
		backendtest.Run(t, func(*testing.T) backend.World { return buggyWorld{fake.NewKernel(), bug} })
		return
	}
	for bug, caughtBy := range map[string]string{
		"trusts a pin":                "Tamper",
		"takes any load for current":  "Upgrade",
		"takes every orphan for gone": "Orphans",
		"leaks control state":         "Lifecycle",
		"removes others' programs":    "ForeignTC",
		"has no doubts":               "ForeignTC",
		"gives no cause":              "ForeignTC",
		"enforces a bypassed hook":    "ForeignTC",
	} {
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestCatchesBugs$")
		cmd.Env = append(os.Environ(), bugVariable+"="+bug)
		if output, _ := cmd.CombinedOutput(); !strings.Contains(string(output), "--- FAIL: TestCatchesBugs/"+caughtBy+" ") {
			t.Errorf("%s passes a backend that %s:\n%s", caughtBy, bug, output)
		}
	}
}
