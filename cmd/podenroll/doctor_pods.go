package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel"
	"github.com/podenroll/podenroll/internal/plain"
	"github.com/podenroll/podenroll/metrics"
)

// podsDoctor is the doctor's part on the pods' hooks, which only a running daemon knows.
// It gives nothing worse than warnings: the backend works, if not for those pods.
type podsDoctor struct{ address string }

func (d *podsDoctor) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&d.address, "status-address", defaultStatusAddress, "where the running agent is asked about its pods' hooks, as `HOST:PORT`; empty to leave that out")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("status-address", cobra.NoFileCompletions))
}

func (d *podsDoctor) checks(ctx context.Context) ([]kernel.Check, error) {
	if d.address == "" {
		return nil, nil
	}
	if err := checkAddress(d.address); err != nil {
		return nil, fmt.Errorf("--status-address %q: %w", d.address, err)
	}
	client := daemonClient{address: d.address, timeout: 5 * time.Second}
	status, _, err := client.status(ctx, "")
	if err != nil {
		unasked := kernel.Check{
			Name: "pod hooks", Verdict: kernel.CheckWarning, Found: "not checked: " + plain.Text(err.Error()),
			Advice: "run this again beside the agent, to learn whether packets get past its programs",
		}
		return []kernel.Check{unasked}, nil
	}
	return hookChecks(status.Pods), nil
}

// hookWarning is one cause, and the pods that have it.
type hookWarning struct {
	kind, cause string
	pods        []string
}

// hookChecks has one warning for each cause, since a node's pods mostly share theirs.
func hookChecks(pods []metrics.Pod) []kernel.Check {
	var warnings []hookWarning
	covered := 0
	for i := range pods {
		for _, hook := range pods[i].Hooks {
			if hook.Verdict == backend.Covered {
				covered++
			}
			for _, remark := range remarksOn(&hook) {
				warnings = withPod(warnings, remark.kind, hook.Point+": "+remark.cause, podName(&pods[i]))
			}
		}
	}
	switch {
	case len(warnings) > 0:
	case covered == 0:
		return []kernel.Check{{Name: "pod hooks", Verdict: kernel.CheckOK, Found: "the agent has no verdict on any hook"}}
	default:
		return []kernel.Check{{Name: "pod hooks", Verdict: kernel.CheckOK, Found: fmt.Sprintf("no way round the programs is known; hooks covered: %d", covered)}}
	}
	checks := make([]kernel.Check, len(warnings))
	for i, w := range warnings {
		who := w.pods[0]
		if len(w.pods) > 1 {
			who += fmt.Sprintf(" and %d more", len(w.pods)-1)
		}
		checks[i] = kernel.Check{
			Name: "pod hooks", Verdict: kernel.CheckWarning, Found: plain.Text(fmt.Sprintf("%s in %s: %s", w.kind, who, w.cause)),
			Advice: `follow that remedy; "podenroll status POD" shows a pod's hooks`,
		}
	}
	return checks
}

func withPod(warnings []hookWarning, kind, cause, pod string) []hookWarning {
	i := slices.IndexFunc(warnings, func(w hookWarning) bool { return w.kind == kind && w.cause == cause })
	if i < 0 {
		return append(warnings, hookWarning{kind, cause, []string{pod}})
	}
	if !slices.Contains(warnings[i].pods, pod) {
		warnings[i].pods = append(warnings[i].pods, pod)
	}
	return warnings
}

func podName(p *metrics.Pod) string {
	if p.Name == "" {
		return p.UID
	}
	return p.Namespace + "/" + p.Name
}
