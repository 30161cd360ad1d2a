package main

import (
	"context"
	"errors"
	"log/slog"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel"
	"github.com/podenroll/podenroll/examples/policy/internal/dataplane"
	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/kube"
)

type options struct {
	node   string
	kernel kernel.Config
}

// enrollOnKernel gives each group a plan, with a program that is loaded while a pod needs it.
func enrollOnKernel(ctx context.Context, client kubernetes.Interface, o options, rules policies) error {
	var mu sync.Mutex // guards programs
	programs := dataplane.Programs{}
	defer programs.Close()
	o.kernel.LoadPlan = func(_ context.Context, group string) ([]kernel.Part, error) {
		mu.Lock()
		defer mu.Unlock()
		program, err := programs.Load(group)
		return []kernel.Part{{Name: "tc", Inbound: program}}, err // one name in all plans: swapped in place
	}
	node, err := kernel.New(o.kernel)
	if err != nil {
		return err
	}
	defer node.Close()
	return enroll(ctx, client, o, rules, node, func(group string) error {
		mu.Lock()
		program := programs.Take(group) // a later LoadPlan gets a new one
		mu.Unlock()
		return errors.Join(node.Unload(group), program.Close()) // Unload waits for an earlier one
	})
}

// enroll keeps each pod that a policy selects in its group.
func enroll(ctx context.Context, client kubernetes.Interface, o options, rules policies, node backend.Dataplane, unload func(group string) error) error {
	onNotice := func(notice fsm.Notice) {
		if notice.Kind != fsm.NoticePlanUnused {
			return
		}
		if err := unload(notice.Plan); err != nil {
			slog.Error("cannot unload a group", "group", notice.Plan, "err", err)
		}
	}
	enroller, err := kube.New(kube.Config{
		Client:  client,
		Node:    o.node,
		Decide:  func(pod *corev1.Pod, _ *corev1.Namespace) kube.Decision { return decide(rules, pod) },
		Machine: fsm.Config{Dataplane: node, NoAnnotation: true, OnNotice: onNotice},
	})
	if err != nil {
		return err
	}
	if err := rules.watch(ctx, enroller.ReconsiderAll); err != nil {
		return err
	}
	return enroller.Run(ctx)
}

func decide(rules policies, pod *corev1.Pod) kube.Decision {
	if !rules.synced() {
		return kube.Decision{Intent: fsm.Unknown} // or each restart would open every pod
	}
	ports, selected, err := rules.openPorts(pod)
	switch {
	case err != nil:
		slog.Error("leaving a pod as it is", "namespace", pod.Namespace, "name", pod.Name, "err", err)
		return kube.Decision{Intent: fsm.Unknown}
	case !selected:
		return kube.Decision{Intent: fsm.Unwanted}
	}
	return kube.Decision{Intent: fsm.Wanted, Plan: dataplane.Group(ports)}
}
