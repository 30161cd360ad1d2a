package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/podenroll/podenroll/backend/kernel"
	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/kube"
)

type agentOptions struct {
	nodeOptions
	dataplane dataplaneOptions
	observe   bool
	optIn     string
	optOut    []string
	settings  fsm.Settings
	servers   serveOptions
	gate      gateOptions
}

func newAgentCommand() *cobra.Command {
	o := &agentOptions{}
	cmd := &cobra.Command{
		Use:   "agent --object FILE [--inbound NAME] [--outbound NAME]",
		Short: "Enforce a BPF object's programs on the wanted pods of this node",
		Long: `Attach a BPF object's programs to each wanted pod of this node, keep them there,
and annotate a pod only while they are.

For --inbound and --outbound the agent picks, on each interface, a hook that the
network does not bypass. --xdp, --tc and the like name their hooks themselves. A
pod fails if packets are known to get past a program, and gets a warning if they
could.

The programs stay when the agent stops, and the next agent swaps in its own
without a gap. "podenroll uninstall" removes them.

With --gate, a wanted pod does not start until it is enforced.

With --observe the agent changes nothing, in the kernel or the API server, and can
run beside the daemon that acts. "podenroll status" tells what it would do.

The exit status is 0 after SIGTERM, 1 if the API server cannot be used at the
start, and 2 for bad flags or a node on which it cannot run. With a gate, the
agent waits for an API server that is absent, and only a refusal ends it.`,
		Example: `  podenroll agent --object authz.o --inbound authz_inbound --outbound authz_out
  podenroll agent --object authz.o --inbound authz_inbound --outbound authz_out --gate cni
  podenroll agent --object mesh.o --xdp authz --xdp-mode generic --preset kmesh
  podenroll agent --object mesh.o --xdp authz --part count=inbound:count_in,outbound:count_out
  podenroll agent --object mesh.o --outbound mark --control-map managed --interfaces 'eth*'
  podenroll agent --object authz.o --outbound authz_out --opt-in 'tier in (web, db)' --opt-out legacy`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			config, err := o.config(cmd)
			if err != nil {
				return err
			}
			return o.run(cmd.Context(), config)
		},
	}
	o.addFlags(cmd)
	return cmd
}

func (o *agentOptions) addFlags(cmd *cobra.Command) {
	o.settings = fsm.DefaultSettings()
	flags := cmd.Flags()
	flags.BoolVar(&o.observe, "observe", false, "change nothing, and tell in the log, the status and the metrics what would be done")
	flags.StringVar(&o.optIn, "opt-in", "podenroll/mode=enforce", "the label selector that enrolls a pod or a namespace's pods")
	flags.StringArrayVar(&o.optOut, "opt-out", []string{"podenroll/mode=none"}, "a label selector that keeps a pod out; may be repeated")
	flags.DurationVar(&o.settings.Retry.Initial, "retry-initial", o.settings.Retry.Initial, "the wait after a pod's first failure; it doubles with each fast retry")
	flags.IntVar(&o.settings.Retry.Fast, "retry-fast", o.settings.Retry.Fast, "the number of fast retries")
	flags.DurationVar(&o.settings.Retry.Period, "retry-period", o.settings.Retry.Period, "the longest wait, and every wait after the fast retries")
	flags.DurationVar(&o.settings.Verify, "verify", o.settings.Verify, "the longest time between two drift checks of a pod")
	flags.DurationVar(&o.settings.Timeout, "call-timeout", o.settings.Timeout, "the limit for one call to the kernel or the API server")
	o.dataplane.addFlags(cmd)
	o.nodeOptions.addFlags(cmd)
	o.servers.addFlags(cmd)
	o.gate.addFlags(cmd)
	cmd.MarkFlagsMutuallyExclusive("preset", "opt-in")
	cmd.MarkFlagsMutuallyExclusive("preset", "opt-out")
}

// config checks the flags, and returns a Config that lacks only its backend.
func (o *agentOptions) config(cmd *cobra.Command) (kube.Config, error) {
	if err := o.check(); err != nil {
		return kube.Config{}, err
	}
	config, err := o.kubeConfig(cmd)
	if err == nil && config.Policy == nil {
		config.Policy, err = kube.LabelPolicy(o.optIn, o.optOut...)
	}
	if err != nil {
		return kube.Config{}, err
	}
	// The writers share the rate limit with one condition and one Event, and the
	// limiter fails a request whose turn would come after its deadline.
	if queue := time.Duration(float64(o.settings.Writers+2) / float64(o.qps) * float64(time.Second)); queue >= o.settings.Timeout {
		return kube.Config{}, fmt.Errorf("--call-timeout must be above the %v that a write can wait at --api-qps %v: raise one of them", queue.Round(time.Millisecond), o.qps)
	}
	config.Machine.Settings, config.Machine.Record = o.settings, o.servers.record
	config.Machine.Observe = o.observe
	if o.gate.isOn() {
		config.Gated = true
		config.Startup = endlessStartup()
	}
	return config, checkConfig(config)
}

func (o *agentOptions) check() error {
	if err := o.dataplane.check(); err != nil {
		return err
	}
	switch {
	case o.observe && o.gate.isOn():
		return errors.New("with --observe, leave out --gate: it would hold pods that nothing enforces")
	case o.observe && !o.dataplane.hasProgram():
		return errors.New("--observe needs a program to look for, such as --inbound")
	case o.settings.Retry.Fast < 0:
		return fmt.Errorf("--retry-fast must not be negative, not %d", o.settings.Retry.Fast)
	}
	// In Settings, zero would silently mean the default.
	for _, flag := range [...]struct {
		name  string
		value time.Duration
	}{
		{"retry-initial", o.settings.Retry.Initial}, {"retry-period", o.settings.Retry.Period},
		{"verify", o.settings.Verify}, {"call-timeout", o.settings.Timeout},
	} {
		if flag.value <= 0 {
			return fmt.Errorf("--%s must be positive, not %v", flag.name, flag.value)
		}
	}
	return cmp.Or(o.servers.check(), o.gate.check())
}

func (o *agentOptions) run(ctx context.Context, config kube.Config) error {
	kernelConfig := o.kernelConfig()
	kernelConfig.Observe = o.observe
	var dataplane *kernel.Backend
	err := whenUnlocked(ctx, config.Machine.Logger, func() (err error) {
		dataplane, err = o.dataplane.load(kernelConfig)
		return reworded(err)
	})
	if err != nil {
		if ctx.Err() != nil {
			err = nil
		}
		return err
	}
	// The backend is not closed: that would wait for a call that is stuck, and the
	// process's exit releases just as much.
	config.Machine.Dataplane = rewordedDataplane{dataplane}
	enroller, err := kube.New(config)
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	served := make(chan error, 1)
	go func() {
		defer stop()
		served <- o.servers.serve(ctx, enroller.Machine(), o.gate.collectors(enroller)...)
	}()
	saved := make(chan error, 1)
	go func() { saved <- o.servers.saveRecordings(ctx, enroller.Machine(), config.Machine.Logger) }()
	gated := make(chan error, 1)
	go func() {
		defer stop()
		gated <- o.gate.run(ctx, enroller, config)
	}()
	if err = enroller.Run(ctx); err != nil {
		err = exitError{exitFailed, err}
	}
	stop()
	return cmp.Or(<-served, <-saved, <-gated, err)
}
