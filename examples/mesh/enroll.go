package main

import (
	"context"
	"errors"

	"k8s.io/client-go/kubernetes"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel"
	"github.com/podenroll/podenroll/examples/mesh/internal/dataplane"
	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/gate/cni"
	"github.com/podenroll/podenroll/kube"
)

type options struct {
	node     string
	kernel   kernel.Config
	gate     cni.Config
	settings fsm.Settings
}

// describe adds what each pod gets to cfg.
func describe(cfg kernel.Config, programs *dataplane.Programs) kernel.Config {
	entries := func(pod backend.StepPod) []kernel.Entry {
		identity := dataplane.Identity(pod.Namespace)
		all := []kernel.Entry{{Map: programs.ByCookie, Key: dataplane.Cookie(pod.Sandbox.Cookie), Value: identity}}
		for _, ip := range pod.IPs {
			all = append(all, kernel.Entry{Map: programs.ByAddress, Key: dataplane.Address(ip), Value: identity})
		}
		return all
	}
	cfg.Steps = map[string]backend.Step{"entries": kernel.MapEntries(entries)}
	cfg.XDPNetlink = true
	cfg.Plan = []kernel.Part{
		{Name: "entries"},
		{Name: "xdp", XDP: programs.In, After: []string{"entries"}}, // without them it refuses every peer
		{Name: "tc", Outbound: programs.Out},
	}
	return cfg
}

func enrollOnKernel(ctx context.Context, client kubernetes.Interface, o options, programs *dataplane.Programs) error {
	node, err := kernel.New(describe(o.kernel, programs))
	if err != nil {
		return err
	}
	defer node.Close()
	return enroll(ctx, client, o, node)
}

// enroll keeps the labelled pods in the mesh, and holds each new one until it is.
func enroll(ctx context.Context, client kubernetes.Interface, o options, node backend.Dataplane) error {
	policy, err := kube.LabelPolicy("example.com/mesh=on", "example.com/mesh=off")
	if err != nil {
		return err
	}
	enroller, err := kube.New(kube.Config{
		Client:     client,
		Node:       o.node,
		Policy:     policy,
		Annotation: "example.com/mesh=enforced",
		ViaStatus:  true,
		Gated:      true,
		Machine:    fsm.Config{Dataplane: node, Settings: o.settings},
	})
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx) // the end of either ends both
	gateErr := make(chan error)
	go func() {
		err := cni.Run(ctx, enroller, o.gate)
		stop()
		gateErr <- err
	}()
	err = enroller.Run(ctx)
	stop()
	return errors.Join(err, <-gateErr)
}
