package main

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/podenroll/podenroll/backend/kernel"
)

func newDoctorCommand() *cobra.Command {
	var (
		cfg       kernel.Config
		proc      string
		netnsDirs []string
		asJSON    bool
		tcMode    tcModeFlag
		gate      gateDoctor
		pods      podsDoctor
	)
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check that the kernel backend can run here, and say what to do if not",
		Long: `Check kernel features, capabilities, the bpffs, and the view of /proc and the
netns folders. Run it as the daemon runs: in the same container, as the same user.

It also tells whether the CNI gate is in the runtime's chain, if it finds a part of
one. With --gate, that gate must be there.

If the agent runs, it is asked about its pods: each way in which packets get past
a program, or could, is a warning.

It changes nothing. The exit status is 1 if a check failed; warnings leave it 0.`,
		Example: `  podenroll doctor
  podenroll doctor --gate cni
  podenroll doctor --pin-path /sys/fs/bpf/mydaemon --proc /host/proc --json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := tcMode.check(); err != nil {
				return err
			}
			cfg.TCMode = kernel.TCMode(tcMode)
			cfg.Resolvers = []kernel.Resolver{kernel.FromProc(proc), kernel.FromNetnsDirs(netnsDirs...)}
			gateChecks, err := gate.checks(cmd.Context())
			if err != nil {
				return err
			}
			podChecks, err := pods.checks(cmd.Context())
			if err != nil {
				return err
			}
			return reportChecks(cmd.OutOrStdout(), slices.Concat(rewordedChecks(kernel.Preflight(cfg)), gateChecks, podChecks), asJSON)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&cfg.PinPath, "pin-path", "/sys/fs/bpf/podenroll", "the daemon's folder on a bpffs")
	flags.StringVar(&proc, "proc", "/proc", "where the host's proc file system is mounted")
	flags.StringArrayVar(&netnsDirs, "netns-dir", nil, "a folder of network namespaces; may be repeated (default: the runtimes' usual ones)")
	flags.StringVar(&cfg.HostNetns, "host-netns", "", "a file that refers to the host's network namespace (default: this process's)")
	flags.BoolVar(&asJSON, "json", false, "print the checks as JSON")
	tcMode.add(cmd)
	gate.addFlags(cmd)
	pods.addFlags(cmd)
	return cmd
}

func reportChecks(out io.Writer, checks []kernel.Check, asJSON bool) error {
	var text strings.Builder
	if asJSON {
		encoder := json.NewEncoder(&text)
		encoder.SetIndent("", "  ")
		if err := encoder.Encode(checks); err != nil {
			return err
		}
	} else {
		for _, check := range checks {
			fmt.Fprintf(&text, "%-8s %-14s %s\n", check.Verdict, check.Name, check.Found)
			if check.Advice != "" {
				fmt.Fprintf(&text, "%-23s To do: %s.\n", "", check.Advice)
			}
		}
	}
	if _, err := io.WriteString(out, text.String()); err != nil {
		return err
	}
	if slices.ContainsFunc(checks, func(c kernel.Check) bool { return c.Verdict == kernel.CheckFailed }) {
		return exitError{status: exitFailed}
	}
	return nil
}
