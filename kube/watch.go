package kube

import (
	"context"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"
)

// watch feeds the source until ctx ends.
func (e *Enroller) watch(ctx context.Context, running *wait.Group, intake *intake) error {
	probes := e.config.watchProbes()
	if err := e.config.connect(ctx, probes); err != nil {
		return err
	}
	pods, namespaces, own, err := e.config.informers()
	if err != nil {
		return fmt.Errorf("kube: %w", err)
	}
	podsSeen, err := pods.AddEventHandler(handler(func(name cache.ObjectName, pod *corev1.Pod) {
		intake.pass(func() { e.source.setPod(name, pod) })
	}))
	if err != nil {
		return fmt.Errorf("kube: Config.Pods: %w", err)
	}
	defer func() { _ = pods.RemoveEventHandler(podsSeen) }()
	namespacesSeen, err := namespaces.AddEventHandler(handler(func(name cache.ObjectName, namespace *corev1.Namespace) {
		intake.pass(func() { e.source.setNamespace(name.Name, namespace) })
	}))
	if err != nil {
		return fmt.Errorf("kube: Config.Namespaces: %w", err)
	}
	defer func() { _ = namespaces.RemoveEventHandler(namespacesSeen) }()
	for _, informer := range own {
		running.Start(func() { runInformer(ctx, informer) })
	}

	// An informer's own HasSynced is true before its handlers have seen anything.
	delivered := func(context.Context) (bool, error) { return podsSeen.HasSynced() && namespacesSeen.HasSynced(), nil }
	for wait.PollUntilContextTimeout(ctx, 10*time.Millisecond, e.config.Machine.Settings.Timeout, true, delivered) != nil {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		e.config.Machine.Logger.Warn("still waiting for the informers", "podsSynced", podsSeen.HasSynced(), "namespacesSynced", namespacesSeen.HasSynced())
		// The server or a permission may have gone since the probes.
		if err := e.config.connect(ctx, probes); err != nil {
			return err
		}
	}
	intake.pass(e.source.sync)
	<-ctx.Done()
	return nil
}

// runInformer runs an informer until ctx ends. From client-go 0.33 on it logs to
// ctx's logger; before, it knows only klog's.
func runInformer(ctx context.Context, informer cache.SharedInformer) {
	if contextual, ok := informer.(interface{ RunWithContext(context.Context) }); ok {
		contextual.RunWithContext(ctx)
		return
	}
	informer.Run(ctx.Done())
}

// intake passes the informers' events on until it is closed, so that none reaches
// the Policy or the machine after Run has returned:
//  1. An informer takes an event from its buffer.
//  2. Run removes the handler, or gives up waiting for the informer, and returns.
//  3. The informer calls the handler. The intake is closed, and drops the event.
type intake struct {
	mu     sync.Mutex
	closed bool
}

// pass calls deliver, unless the intake is closed.
func (i *intake) pass(deliver func()) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if !i.closed {
		deliver()
	}
}

// close returns once no delivery is under way.
func (i *intake) close() {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.closed = true
}
