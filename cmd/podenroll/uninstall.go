package main

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	"github.com/podenroll/podenroll/backend/kernel"
	"github.com/podenroll/podenroll/gate/cni"
	"github.com/podenroll/podenroll/kube"
)

func newUninstallCommand() *cobra.Command {
	var (
		o       nodeOptions
		paths   cniPaths
		timeout time.Duration
	)
	cmd := &cobra.Command{
		Use:   "uninstall",
		Short: "Remove the agent's gate, programs, pins, annotations and conditions from this node",
		Long: `Remove everything that the agent has left on this node and its pods. Stop the
agent first, and repeat its --pin-path, --take-over, --preset, --annotation,
--patch-via, --condition, --cni-conf-dir, --cni-bin-dir and --gate-socket. No
object file is needed.

The CNI gate goes first of all, so that pods start again even if the API server
is away.

It is safe to run again. The exit status is 1 if something is left.`,
		Example: `  podenroll uninstall
  podenroll uninstall --preset kmesh --pin-path /sys/fs/bpf/mesh`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if timeout <= 0 {
				return fmt.Errorf("--timeout must be positive, not %v", timeout)
			}
			ctx, cancel := context.WithTimeout(cmd.Context(), timeout)
			defer cancel()
			if err := uninstallGate(ctx, paths, cmd.ErrOrStderr()); err != nil {
				return err
			}
			config, err := o.kubeConfig(cmd)
			if err != nil {
				return err
			}
			config.Policy = func(*corev1.Pod, *corev1.Namespace) bool { return false }
			if err := checkConfig(config); err != nil {
				return err
			}
			if err := uninstallNode(ctx, o.kernelConfig(), config); err != nil {
				return err
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "Nothing is left on %s.\n", config.Node)
			return err
		},
	}
	o.addFlags(cmd)
	paths.addFlags(cmd)
	cmd.Flags().DurationVar(&timeout, "timeout", 5*time.Minute, "when to give up, and say what is left")
	return cmd
}

// agentPatience is how long an agent that is stopping may still hold the gate.
const agentPatience = time.Minute

func uninstallGate(ctx context.Context, paths cniPaths, log io.Writer) error {
	config := paths.config()
	config.Logger = slog.New(slog.NewTextHandler(log, nil))
	if err := checkCNIConfig(config); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, agentPatience)
	defer cancel()
	if err := cni.Uninstall(ctx, config); err != nil {
		return exitError{exitFailed, err}
	}
	return nil
}

func uninstallNode(ctx context.Context, dataplane kernel.Config, config kube.Config) error {
	opened := false
	err := whenUnlocked(ctx, config.Machine.Logger, func() error {
		return kernel.Uninstall(dataplane, func(b *kernel.Backend) error {
			opened, config.Machine.Backend = true, b
			enroller, err := kube.New(config)
			if err != nil {
				return err
			}
			return enroller.Uninstall(ctx)
		})
	})
	if err != nil && opened {
		return exitError{exitFailed, err}
	}
	return err
}
