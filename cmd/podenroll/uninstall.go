package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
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
agent first, and repeat its --pin-path, --cgroup-root, --take-over, --preset,
--annotation, --no-annotation, --patch-via, --condition, --cni-conf-dir,
--cni-bin-dir and --gate-socket. No object file is needed.

The CNI gate goes first, so that pods start again even if the API server is
away. If it cannot be removed, the rest still is.

It is safe to run again. The exit status is 1 if something is left.`,
		Example: `  podenroll uninstall
  podenroll uninstall --preset kmesh --pin-path /sys/fs/bpf/mesh`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if timeout <= 0 {
				return fmt.Errorf("--timeout must be positive, not %v", timeout)
			}
			config, err := o.configWithoutClient(cmd)
			if err != nil {
				return err
			}
			config.Policy = func(*corev1.Pod, *corev1.Namespace) bool { return false }
			if err := cmp.Or(checkConfig(config), checkCNIConfig(paths.config()), checkKernelConfig(o.kernelConfig())); err != nil {
				return err
			}

			ctx, cancel := context.WithTimeout(cmd.Context(), timeout)
			defer cancel()
			gateErr := uninstallGate(ctx, paths, config.Machine.Logger)
			config.Client, err = o.client()
			if err == nil {
				err = uninstallNode(ctx, o.kernelConfig(), config)
			}
			switch {
			case gateErr != nil && err != nil:
				return exitError{exitFailed, fmt.Errorf("the CNI gate is left: %w; nor is the rest removed: %w", gateErr, err)}
			case gateErr != nil:
				return exitError{exitFailed, fmt.Errorf("only the CNI gate is left: %w", gateErr)}
			case err != nil:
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

// checkKernelConfig finds now what the backend would refuse after the gate has gone.
func checkKernelConfig(config kernel.Config) error {
	switch {
	case !filepath.IsAbs(config.PinPath):
		return fmt.Errorf("--pin-path is %q: want an absolute path on a bpffs", config.PinPath)
	case !filepath.IsAbs(config.CgroupRoot):
		return fmt.Errorf("--cgroup-root is %q: want an absolute path", config.CgroupRoot)
	case slices.Contains(config.TakeOver, ""):
		return errors.New("--take-over has an empty name, which would match anyone's unnamed program")
	}
	return nil
}

// agentPatience is how long an agent that is stopping may still hold the gate.
const agentPatience = time.Minute

func uninstallGate(ctx context.Context, paths cniPaths, logger *slog.Logger) error {
	config := paths.config()
	config.Logger = logger
	ctx, cancel := context.WithTimeout(ctx, agentPatience)
	defer cancel()
	return cni.Uninstall(ctx, config)
}

func uninstallNode(ctx context.Context, dataplane kernel.Config, config kube.Config) error {
	opened := false
	err := whenUnlocked(ctx, config.Machine.Logger, func() error {
		return kernel.Uninstall(dataplane, func(b *kernel.Backend) error {
			opened, config.Machine.Dataplane = true, b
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
	return reworded(err)
}
