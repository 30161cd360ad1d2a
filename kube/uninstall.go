package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/retry"
)

// Uninstall removes the condition, the programs and the annotation from every
// pod of the node, whatever the policy says, and returns when nothing is left.
// That includes a condition that the same Component wrote under another type.
// Call it instead of Run, or after Run has returned. If ctx ends first, the
// error says what is left, and another call goes on from there. Like Run, it
// then waits up to a second for a request that ignores ctx.
func (e *Enroller) Uninstall(ctx context.Context) error {
	if e.config.Machine.Observe {
		return fmt.Errorf("kube: uninstall: %w", errObserving)
	}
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
	all.policy = func(*corev1.Pod, *corev1.Namespace) Decision { return Decision{Intent: fsm.Unwanted} }
	for i := range list.Items {
		pod := &list.Items[i]
		all.setNamespace(pod.Namespace, &corev1.Namespace{})
		all.setPod(cache.MetaObjectToName(pod), pod)
	}
	all.sync()

	// The conditions go first, so that none says true of a pod without programs.
	for i := range list.Items {
		pod := &list.Items[i]
		if pod.Spec.NodeName != e.config.Node {
			continue
		}
		if err := e.removeConditions(ctx, pod); err != nil {
			return fmt.Errorf("kube: uninstall: remove the condition of %q: %w", identify(pod), err)
		}
	}
	return e.machine.Uninstall(ctx)
}

func (e *Enroller) removeConditions(ctx context.Context, pod *corev1.Pod) error {
	retrier := retry.Retrier{Policy: e.config.Machine.Settings.Retry, Classify: Classify, Clock: e.config.Machine.Clock}
	for _, condition := range pod.Status.Conditions {
		if !e.ownsCondition(pod, condition) {
			continue
		}
		remove := func(ctx context.Context) error {
			_, err := e.writer.setCondition(ctx, identify(pod), conditionPatch{Type: condition.Type, Directive: "delete"})
			return err
		}
		err := awaitRequest(ctx, func() error {
			return retrier.Do(ctx, func(ctx context.Context) error {
				if err := e.config.withTimeout(ctx, remove); !errors.Is(err, fsm.ErrPodGone) {
					return err
				}
				return nil
			})
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// ownsCondition is true of the configured condition, and of one that the daemon wrote
// under an earlier configuration. The reason tells that this package wrote it, and the
// managed fields that it was for this daemon.
func (e *Enroller) ownsCondition(pod *corev1.Pod, condition corev1.PodCondition) bool {
	if condition.Type == e.config.Condition {
		return true
	}
	if condition.Reason != "ProgramsAttached" && condition.Reason != "ProgramsMissing" {
		return false
	}
	return slices.ContainsFunc(pod.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		var fields struct {
			Status struct {
				Conditions map[string]json.RawMessage `json:"f:conditions"`
			} `json:"f:status"`
		}
		if entry.Manager != e.config.Component || entry.FieldsV1 == nil {
			return false
		}
		raw, err := entry.FieldsV1.MarshalJSON()
		if err != nil || json.Unmarshal(raw, &fields) != nil {
			return false
		}
		return fields.Status.Conditions[fmt.Sprintf(`k:{"type":%q}`, condition.Type)] != nil
	})
}
