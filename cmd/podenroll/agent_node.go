package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel"
	"github.com/podenroll/podenroll/kube"
	"github.com/podenroll/podenroll/retry"
)

const (
	defaultAnnotation = "podenroll/enforced=true"
	presetKmesh       = "kmesh"
)

// nodeOptions are the flags that tell one installation from another, which agent
// and uninstall must be given alike.
type nodeOptions struct {
	kubeconfig, node    string
	qps                 float32
	pinPath, cgroupRoot string
	takeOver            []string
	preset, annotation  string
	noAnnotation        bool
	patchVia, condition string
}

func (o *nodeOptions) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&o.kubeconfig, "kubeconfig", "", "the kubeconfig file (default: $KUBECONFIG, else the pod's service account)")
	flags.StringVar(&o.node, "node", "", "this node's name (default: $NODE_NAME)")
	flags.Float32Var(&o.qps, "api-qps", rest.DefaultQPS, "requests a second to the API server; bursts may be twice that")
	flags.StringVar(&o.pinPath, "pin-path", "/sys/fs/bpf/podenroll", "the agent's folder on a bpffs; keep it the same across upgrades")
	flags.StringVar(&o.cgroupRoot, "cgroup-root", "/sys/fs/cgroup", "where the host's cgroup2 file system is mounted; only a --part with a cgroup program needs it")
	flags.StringArrayVar(&o.takeOver, "take-over", nil, "the name of an earlier daemon's program that counts as ours; may be repeated")
	flags.StringVar(&o.preset, "preset", "", `"kmesh" for Kmesh's labels, exclusions and annotation`)
	flags.StringVar(&o.annotation, "annotation", defaultAnnotation, "the mark of an enforced pod, as key=value")
	flags.BoolVar(&o.noAnnotation, "no-annotation", false, "neither read nor write an annotation")
	flags.StringVar(&o.patchVia, "patch-via", "pods/status", "the resource that the annotation is written through: pods/status or pods")
	flags.StringVar(&o.condition, "condition", "", "a pod condition for readiness gates, such as example.com/enforced (default: none)")
	cobra.CheckErr(errors.Join(
		cmd.RegisterFlagCompletionFunc("preset", cobra.FixedCompletions([]string{presetKmesh}, cobra.ShellCompDirectiveNoFileComp)),
		cmd.RegisterFlagCompletionFunc("patch-via", cobra.FixedCompletions([]string{"pods/status", "pods"}, cobra.ShellCompDirectiveNoFileComp)),
	))
}

func (o *nodeOptions) kernelConfig() kernel.Config {
	return kernel.Config{PinPath: o.pinPath, CgroupRoot: o.cgroupRoot, TakeOver: o.takeOver}
}

// kubeConfig returns a Config that lacks a backend, and a policy unless there is
// a preset.
func (o *nodeOptions) kubeConfig(cmd *cobra.Command) (kube.Config, error) {
	config, err := o.configWithoutClient(cmd)
	if err == nil {
		config.Client, err = o.client()
	}
	return config, err
}

func (o *nodeOptions) configWithoutClient(cmd *cobra.Command) (kube.Config, error) {
	config := kube.Config{
		Node: o.node, Annotation: o.annotation, ViaStatus: o.patchVia == "pods/status",
		Condition: corev1.PodConditionType(o.condition),
	}
	if config.Node == "" {
		config.Node = os.Getenv("NODE_NAME")
	}
	switch {
	case config.Node == "":
		return config, errors.New("the node's name is not known: give --node, or set NODE_NAME")
	case !config.ViaStatus && o.patchVia != "pods":
		return config, fmt.Errorf("--patch-via must be pods/status or pods, not %q", o.patchVia)
	case !(o.qps >= 1 && o.qps <= 1e6): // below 1, writes would time out in the rate limiter
		return config, fmt.Errorf("--api-qps must be between 1 and 1000000, not %v", o.qps)
	case o.preset == presetKmesh:
		config.Policy = kube.KmeshPolicy
		if !cmd.Flags().Changed("annotation") {
			config.Annotation = kube.KmeshAnnotation
		}
	case o.preset != "":
		return config, fmt.Errorf("--preset must be %s, not %q", presetKmesh, o.preset)
	}
	if o.noAnnotation {
		for _, flag := range [...]string{"annotation", "patch-via"} {
			if cmd.Flags().Changed(flag) {
				return config, fmt.Errorf("with --no-annotation, leave out --%s: there is no annotation to write", flag)
			}
		}
		config.Annotation, config.Machine.NoAnnotation = "", true
	}
	config.Machine.Logger = slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))
	klog.SetSlogLogger(config.Machine.Logger) // parts of client-go know no other
	return config, nil
}

// checkConfig finds what is wrong with a Config before the kernel is touched.
func checkConfig(config kube.Config) error {
	config.Machine.Backend = struct{ backend.Backend }{}
	if config.Client == nil {
		config.Client = &kubernetes.Clientset{}
	}
	if _, err := kube.New(config); err != nil {
		return errors.New(fieldsAsFlags.Replace(err.Error()))
	}
	return nil
}

var fieldsAsFlags = strings.NewReplacer(
	"kube: Config.Node", "--node", "kube: Config.Annotation", "--annotation", "kube: Config.Condition", "--condition",
	"set Config.Machine.NoAnnotation", "give --no-annotation",
)

// whenUnlocked calls open until no other daemon has the pin folder, as the
// agent's predecessor does for a moment in a rolling update.
func whenUnlocked(ctx context.Context, logger *slog.Logger, open func() error) error {
	retrier := retry.Startup()
	retrier.Classify = func(err error) (retry.Class, time.Duration) {
		if errors.Is(err, kernel.ErrLocked) {
			return retry.Transient, 0
		}
		return retry.Permanent, 0
	}
	retrier.OnRetry = func(attempt int, err error, wait time.Duration) {
		logger.Warn("waiting for the pin folder", "attempt", attempt, "error", err.Error(), "wait", wait.Round(time.Millisecond))
	}
	return retrier.Do(ctx, func(context.Context) error { return open() })
}
