package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"time"

	"github.com/spf13/cobra"

	"github.com/podenroll/podenroll/backend/kernel"
	"github.com/podenroll/podenroll/gate/cni"
	"github.com/podenroll/podenroll/internal/plain"
)

// gateDoctor is the doctor's part on the gate.
type gateDoctor struct{ gateChoice }

func (d *gateDoctor) addFlags(cmd *cobra.Command) {
	d.gateChoice.addFlags(cmd, "the gate that must be in place: cni or nri (default: check the CNI gate if a part of it is found)")
}

func (d *gateDoctor) checks(ctx context.Context) ([]kernel.Check, error) {
	if err := d.check(); err != nil {
		return nil, err
	}
	if d.kind == gateNRI {
		return nriChecks(ctx, d.nriSocket), nil
	}
	report := cni.Inspect(ctx, d.config())
	foundNoPart := report.EntryFile == "" && report.BinaryErr != nil && report.SocketErr != nil
	if d.kind == gateNone && foundNoPart {
		return []kernel.Check{{
			Name: "gate", Verdict: kernel.CheckWarning, Found: "no CNI gate was found",
			Advice: "run the agent with --gate, or pods start before they are enforced; for an NRI gate, give --gate nri here",
		}}, nil
	}
	return cniChecks(report), nil
}

func cniChecks(r cni.Report) []kernel.Check {
	chain := fmt.Sprintf("the runtime picks %q, which has the plugin", r.ConfFile)
	if r.EntryFile != r.ConfFile {
		chain = fmt.Sprintf("the runtime picks %q, and has been seen to load %q", r.ConfFile, r.EntryFile)
	}
	const reinstall = "run the agent with --gate cni, read its log, and check that %s is the runtime's folder"
	checks := []kernel.Check{
		verdictOf("gate chain", chain, r.ChainErr, fmt.Sprintf(reinstall, "--cni-conf-dir")),
		verdictOf("gate binary", fmt.Sprintf("%q is executable", r.Binary), r.BinaryErr, fmt.Sprintf(reinstall, "--cni-bin-dir")),
		verdictOf("gate socket", fmt.Sprintf("a daemon answers on %q", r.Socket), r.SocketErr,
			`start the agent with --gate cni, or take the gate out with "podenroll uninstall"`),
	}
	if r.SocketErr == nil {
		checks = append(checks, lastCallCheck(r.LastCall))
	}
	if r.FailOpen {
		checks = append(checks, kernel.Check{
			Name: "gate mode", Verdict: kernel.CheckWarning, Found: "pods start unenforced while the agent is away",
			Advice: "to hold them, run the agent without --gate-fail-open",
		})
	}
	return checks
}

// lastCallCheck gives the only proof that the runtime uses the files that look right.
func lastCallCheck(last time.Time) kernel.Check {
	if last.IsZero() {
		return kernel.Check{
			Name: "gate calls", Verdict: kernel.CheckWarning, Found: "the runtime has not called the gate since the daemon started",
			Advice: "start a pod here that is not exempt and has no hostNetwork, and look again",
		}
	}
	found := fmt.Sprintf("the runtime last called the gate at %s, %v ago", last.UTC().Format(time.RFC3339), time.Since(last).Round(time.Second))
	return kernel.Check{Name: "gate calls", Verdict: kernel.CheckOK, Found: found}
}

// nriChecks tells only whether the runtime listens: it shows a plugin neither the other
// plugins nor its own settings.
func nriChecks(ctx context.Context, socket string) []kernel.Check {
	conn, err := (&net.Dialer{Timeout: 5 * time.Second}).DialContext(ctx, "unix", socket)
	advice := "check that the runtime runs, and run this as root"
	if err == nil {
		conn.Close()
	} else if errors.Is(err, fs.ErrNotExist) {
		advice = "turn NRI on in the runtime, and mount the folder of --nri-socket"
	}
	return []kernel.Check{
		verdictOf("gate socket", fmt.Sprintf("the runtime listens for NRI plugins on %q", socket), err, advice),
		{
			Name: "gate chain", Verdict: kernel.CheckWarning, Found: "NRI does not tell whether the agent is connected, or required",
			Advice: `look for "the NRI gate is in place" in the agent's log, and for podenroll under the runtime's required_plugins`,
		},
	}
}

// verdictOf returns a check that has found what was hoped for, or has failed with err.
func verdictOf(name, hoped string, err error, advice string) kernel.Check {
	if err != nil {
		return kernel.Check{Name: name, Verdict: kernel.CheckFailed, Found: plain.Text(err.Error()), Advice: advice}
	}
	return kernel.Check{Name: name, Verdict: kernel.CheckOK, Found: hoped}
}
