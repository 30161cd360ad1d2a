package kube

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/retry"
)

// Uninstall removes the condition, the programs and the annotation from every
// pod of the node, whatever the policy says, and returns when nothing is left.
// Call it instead of Run, or after Run has returned. If ctx ends first, the
// error says what is left, and another call goes on from there. Like Run, it
// then waits up to a second for a request that ignores ctx.
func (e *Enroller) Uninstall(ctx context.Context) error {
	if !e.busy.TryLock() {
		return errors.New("kube: Run or Uninstall is in progress")
	}
	defer e.busy.Unlock()
	if !e.used {
		e.used = true
		close(e.stopped)
	}

	var list *corev1.PodList
	listPods := probe{"list pods", func(ctx context.Context) (err error) {
		list, err = e.config.Client.CoreV1().Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{FieldSelector: onNode(e.config.Node)})
		return err
	}}
	err := awaitRequest(ctx, func() error { return e.config.connect(ctx, []probe{listPods}) })
	if err != nil {
		return err
	}

	all := newSource(e.config, e.writer.mark, e.machine)
	all.policy = func(*corev1.Pod, *corev1.Namespace) bool { return false }
	for i := range list.Items {
		pod := &list.Items[i]
		all.setNamespace(pod.Namespace, &corev1.Namespace{})
		all.setPod(cache.MetaObjectToName(pod), pod)
	}
	all.sync()

	// The conditions go first, so that none says true of a pod without programs.
	for _, pod := range all.list() {
		if err := awaitRequest(ctx, func() error { return e.removeCondition(ctx, pod) }); err != nil {
			return fmt.Errorf("kube: uninstall: remove the condition of %q: %w", identify(pod), err)
		}
	}
	return e.machine.Uninstall(ctx)
}

func (e *Enroller) removeCondition(ctx context.Context, pod *corev1.Pod) error {
	if e.conditions == nil || conditionOf(pod, e.config.Condition) == "" {
		return nil
	}
	retrier := retry.Retrier{Policy: e.config.Machine.Settings.Retry, Classify: Classify, Clock: e.config.Machine.Clock}
	return retrier.Do(ctx, func(ctx context.Context) error {
		if _, err := e.conditions.set(ctx, pod, ""); !errors.Is(err, fsm.ErrPodGone) {
			return err
		}
		return nil
	})
}
