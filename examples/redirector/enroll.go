package main

import (
	"context"

	"k8s.io/client-go/kubernetes"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel"
	"github.com/podenroll/podenroll/examples/redirector/internal/dataplane"
	"github.com/podenroll/podenroll/examples/redirector/internal/proxy"
	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/kube"
)

type options struct {
	node     string
	kernel   kernel.Config
	settings fsm.Settings
}

// describe adds what each pod gets to cfg.
func describe(cfg kernel.Config, tables dataplane.PodTables, set dataplane.HostSet, to dataplane.Proxy) kernel.Config {
	cfg.Steps = map[string]backend.Step{
		"set":       dataplane.Membership{Set: set},
		"hand-over": dataplane.HandOver{Proxy: to},
		"rules":     dataplane.Redirect{Tables: tables},
	}
	cfg.Plan = []kernel.Part{
		{Name: "set"},
		{Name: "hand-over"},
		{Name: "rules", After: []string{"set", "hand-over"}}, // or they would redirect to nobody
	}
	return cfg
}

func enrollOnKernel(ctx context.Context, client kubernetes.Interface, o options, to proxy.Client) error {
	node, err := kernel.New(describe(o.kernel, dataplane.NFT{}, dataplane.NFT{}, to))
	if err != nil {
		return err
	}
	defer node.Close()
	return enroll(ctx, client, o, node, to.Watch)
}

// enroll keeps the labelled pods redirected, and hands them all to each new proxy.
func enroll(ctx context.Context, client kubernetes.Interface, o options, node backend.Dataplane, watchProxy func(ctx context.Context, started func())) error {
	policy, err := kube.LabelPolicy("example.com/redirect=on", "example.com/redirect=off")
	if err != nil {
		return err
	}
	enroller, err := kube.New(kube.Config{
		Client:     client,
		Node:       o.node,
		Policy:     policy,
		Annotation: "example.com/redirect=enforced",
		ViaStatus:  true,
		Machine:    fsm.Config{Dataplane: node, Settings: o.settings},
	})
	if err != nil {
		return err
	}
	go watchProxy(ctx, func() { enroller.Machine().Lost("hand-over", "") })
	return enroller.Run(ctx)
}
