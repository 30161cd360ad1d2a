// Package taint removes a start-up taint from a node.
//
// A node that has just joined a cluster can run pods before a daemon has put its gate
// in place. So the node registers with a taint that keeps pods away, and the daemon
// calls [Remove] once the gate is there. docs/how-to/deploy.md has the permissions.
package taint

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/kubernetes"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/klog/v2"

	"github.com/podenroll/podenroll/clock"
	"github.com/podenroll/podenroll/retry"
)

// attemptTimeout ends an attempt on a connection that has gone silent.
const attemptTimeout = 30 * time.Second

// Remove removes every taint with the given key from a node, whatever its value and
// effect, and returns nil once the node has none. It changes no other taint, even if
// someone else edits the list at the same time. It needs to get and patch the node.
//
// A bad name or key is an error at once. Every other failure is logged to the logger
// of [klog.FromContext], and retried by [retry.DefaultPolicy] until ctx ends: a node
// may register late, and a permission may be granted late.
func Remove(ctx context.Context, client kubernetes.Interface, nodeName, key string) error {
	return remove(ctx, clock.Real(), client, nodeName, key)
}

func remove(ctx context.Context, timers clock.Clock, client kubernetes.Interface, nodeName, key string) error {
	if client == nil {
		return errors.New("taint: the client is nil")
	}
	if problems := validation.IsDNS1123Subdomain(nodeName); len(problems) > 0 {
		return fmt.Errorf("taint: %q is not a node's name: %s", nodeName, strings.Join(problems, "; "))
	}
	if problems := validation.IsQualifiedName(key); len(problems) > 0 {
		return fmt.Errorf("taint: %q is not a taint's key, which has no value or effect: %s", key, strings.Join(problems, "; "))
	}

	logger := klog.FromContext(ctx).WithValues("node", nodeName, "taint", key)
	retrier := retry.Retrier{
		Clock:    timers,
		Classify: func(error) (retry.Class, time.Duration) { return retry.Transient, 0 },
		OnRetry: func(attempt int, err error, wait time.Duration) {
			logger.Error(err, "cannot remove the taint yet", "attempt", attempt, "wait", wait.Round(time.Millisecond))
		},
	}
	err := retrier.Do(ctx, func(ctx context.Context) error {
		return removeOnce(ctx, client.CoreV1().Nodes(), nodeName, key)
	})
	if err != nil {
		return fmt.Errorf("taint: remove %q from node %q: %w", key, nodeName, err)
	}
	return nil
}

func removeOnce(ctx context.Context, nodes typedcorev1.NodeInterface, nodeName, key string) error {
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()

	node, err := nodes.Get(ctx, nodeName, metav1.GetOptions{})
	if err != nil {
		return fmt.Errorf("get the node: %w", err)
	}
	operations := removals(node.Spec.Taints, key)
	if len(operations) == 0 {
		return nil
	}
	patch, err := json.Marshal(operations)
	if err != nil {
		return err
	}
	node, err = nodes.Patch(ctx, nodeName, types.JSONPatchType, patch, metav1.PatchOptions{})
	if err != nil {
		return fmt.Errorf("patch the node: %w", err)
	}
	if len(removals(node.Spec.Taints, key)) > 0 {
		return errors.New("the taint was added again")
	}
	return nil
}

// operation is one step of a JSON patch.
type operation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value string `json:"value,omitempty"`
}

// removals returns the JSON patch that removes the taints with a key, the last first.
//
// A patch can name a taint only by its place in the list, and the list changes often
// while a node joins:
//  1. We read [not-ready, ours, dedicated].
//  2. The node controller removes not-ready.
//  3. Place 1 now holds dedicated. So the patch tests each key, and fails as a whole.
func removals(taints []corev1.Taint, key string) []operation {
	var operations []operation
	for i, taint := range slices.Backward(taints) {
		if taint.Key == key {
			place := fmt.Sprintf("/spec/taints/%d", i)
			operations = append(operations, operation{Op: "test", Path: place + "/key", Value: key}, operation{Op: "remove", Path: place})
		}
	}
	return operations
}
