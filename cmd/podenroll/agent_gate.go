package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/podenroll/podenroll/gate/cni"
	"github.com/podenroll/podenroll/gate/nri"
	"github.com/podenroll/podenroll/kube"
	"github.com/podenroll/podenroll/kube/taint"
	"github.com/podenroll/podenroll/metrics"
	"github.com/podenroll/podenroll/retry"
)

// gateOptions are the agent's flags for its gate.
type gateOptions struct {
	gateChoice
	exempt   []string
	wait     time.Duration
	failOpen bool
	taint    string
}

func (o *gateOptions) addFlags(cmd *cobra.Command) {
	o.gateChoice.addFlags(cmd, "hold each wanted pod until it is enforced, by a plugin of this kind: cni or nri (default: none)")
	flags := cmd.Flags()
	flags.StringSliceVar(&o.exempt, "gate-exempt", []string{"kube-system"}, "the `namespaces` whose pods the gate lets pass unasked, with commas between; empty for none")
	flags.DurationVar(&o.wait, "gate-wait", cni.DefaultWait, "how long the CNI plugin waits for an agent that is away")
	flags.BoolVar(&o.failOpen, "gate-fail-open", false, "after that wait, let the pod start unenforced, and do not hold it")
	flags.StringVar(&o.taint, "remove-taint", "", "remove the taint with this `key` from the node, once the gate is in place")
}

func (o *gateOptions) isOn() bool { return o.kind != gateNone }

func (o *gateOptions) check() error {
	if err := o.gateChoice.check(); err != nil {
		return err
	}
	switch {
	case o.wait <= 0:
		return fmt.Errorf("--gate-wait must be positive, not %v", o.wait)
	case o.failOpen && o.kind != gateCNI:
		return errors.New("--gate-fail-open needs --gate cni")
	case o.taint != "" && !o.isOn():
		return errors.New("--remove-taint needs --gate")
	case o.taint != "" && len(validation.IsQualifiedName(o.taint)) > 0:
		return fmt.Errorf("--remove-taint %q is not a taint's key, such as example.com/not-ready", o.taint)
	}
	return checkCNIConfig(o.cniConfig())
}

func (o *gateOptions) cniConfig() cni.Config {
	config := o.config()
	config.Exempt = append([]string{}, o.exempt...) // not nil, which would mean the default
	config.Wait, config.FailOpen = o.wait, o.failOpen
	return config
}

// collectors returns the gate's metrics, if there is a gate.
func (o *gateOptions) collectors(enroller *kube.Enroller) []prometheus.Collector {
	if !o.isOn() {
		return nil
	}
	return []prometheus.Collector{metrics.NewGateCollector(enroller.GateStats)}
}

// endlessStartup waits for the API server as long as it takes. The server may be a
// pod that cannot start until the gate has answered. The waits are short, since pods
// are held during each.
func endlessStartup() retry.Retrier {
	return retry.Retrier{Policy: retry.Policy{Initial: 500 * time.Millisecond, Factor: 2, Fast: 3, Period: 5 * time.Second, Jitter: 0.1}}
}

// run serves the gate, if there is one, until ctx ends or the gate fails.
func (o *gateOptions) run(ctx context.Context, enroller *kube.Enroller, node kube.Config) error {
	var untainting sync.WaitGroup
	defer untainting.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()

	inPlace := make(chan struct{})
	onReady := func() { close(inPlace) }
	if o.taint != "" {
		untainting.Add(1)
		go func() {
			defer untainting.Done()
			o.removeTaint(ctx, inPlace, enroller.Synced, node)
		}()
	}

	switch o.kind {
	case gateCNI:
		config := o.cniConfig()
		config.Logger, config.OnReady = node.Machine.Logger, onReady
		return cni.Run(ctx, enroller, config)
	case gateNRI:
		return nri.Run(ctx, enroller, nri.Config{Socket: o.nriSocket, Exempt: o.exempt, Logger: node.Machine.Logger, OnReady: onReady})
	}
	<-ctx.Done()
	return nil
}

// removeTaint waits until the gate is in place and the agent can answer it.
func (o *gateOptions) removeTaint(ctx context.Context, inPlace <-chan struct{}, synced func() bool, node kube.Config) {
	select {
	case <-inPlace:
	case <-ctx.Done():
		return
	}
	isSynced := func(context.Context) (bool, error) { return synced(), nil }
	if wait.PollUntilContextCancel(ctx, 100*time.Millisecond, true, isSynced) != nil {
		return
	}
	if err := taint.Remove(ctx, node.Client, node.Node, o.taint); err == nil {
		node.Machine.Logger.Info("the node is free of its start-up taint", "taint", o.taint)
	} else if ctx.Err() == nil {
		node.Machine.Logger.Error("cannot remove the start-up taint", "error", err.Error())
	}
}
