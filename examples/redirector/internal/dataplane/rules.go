package dataplane

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/examples/redirector/internal/proxy"
	"github.com/podenroll/podenroll/retry"
)

// DirectPorts is the annotation that lists the ports of a pod that are not redirected, such as "22,9090".
const DirectPorts = "example.com/direct-ports"

// PodTables is our table of rules in each pod.
type PodTables interface {
	Rules(ctx context.Context, pod backend.StepPod) (rules []string, exists bool, err error)
	// Replace changes all rules at once. Without any, it removes the table if there is one.
	Replace(ctx context.Context, pod backend.StepPod, rules []string) error
}

// Redirect is the step that sends a pod's inbound TCP connections to the proxy.
type Redirect struct{ Tables PodTables }

var redirectRule = fmt.Sprintf("meta l4proto 6 redirect to :%d", proxy.Port)

func rulesFor(pod backend.StepPod) ([]string, error) {
	rules := []string{"ip saddr " + ProbeSource + " accept"}
	if list := pod.Annotations[DirectPorts]; list != "" {
		for field := range strings.SplitSeq(list, ",") {
			port, err := strconv.ParseUint(strings.TrimSpace(field), 10, 16)
			if err != nil {
				return nil, fmt.Errorf("the annotation %s has %q: want ports, separated by commas", DirectPorts, field)
			}
			rules = append(rules, fmt.Sprintf("tcp dport %d accept", port))
		}
	}
	return append(rules, redirectRule), nil
}

// Inspect implements [backend.Step].
func (r Redirect) Inspect(ctx context.Context, pod backend.StepPod) (backend.Finding, error) {
	if pod.Netns == nil { // the rules went with it
		return backend.Finding{Condition: backend.Missing}, nil
	}
	rules, exists, err := r.Tables.Rules(ctx, pod)
	if err != nil {
		return backend.Finding{}, err
	}
	finding := backend.Finding{Condition: backend.Missing, Owned: exists}
	want, badAnnotation := rulesFor(pod) // which is Ensure's to report
	switch {
	case badAnnotation == nil && slices.Equal(rules, want):
		finding.Condition = backend.Current
	case slices.Contains(rules, redirectRule):
		finding.Condition = backend.Outdated
	}
	return finding, nil
}

// Ensure implements [backend.Step].
func (r Redirect) Ensure(ctx context.Context, pod backend.StepPod) error {
	rules, err := rulesFor(pod)
	if err != nil {
		return retry.Mark(err, retry.Permanent, 0)
	}
	if err := backend.Checkpoint(ctx, "replace"); err != nil {
		return err
	}
	return r.Tables.Replace(ctx, pod, rules)
}

// Remove implements [backend.Step].
func (r Redirect) Remove(ctx context.Context, pod backend.StepPod) error {
	if pod.Netns == nil {
		return nil
	}
	if err := backend.Checkpoint(ctx, "delete"); err != nil {
		return err
	}
	return r.Tables.Replace(ctx, pod, nil)
}
