package kube

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/podenroll/podenroll/retry"
)

// probe is a request that start-up cannot do without, named like its permission.
type probe struct {
	request string
	do      func(context.Context) error
}

// watchProbes makes the informers' requests, in small. An informer retries a
// refusal for ever, and tells no one.
func (c Config) watchProbes() []probe {
	pods, namespaces := c.Client.CoreV1().Pods(metav1.NamespaceAll), c.Client.CoreV1().Namespaces()
	// Version 0 is served from the API server's cache, and the selectors keep the
	// answers short.
	ofNode := metav1.ListOptions{ResourceVersion: "0", FieldSelector: onNode(c.Node)}
	ofOne := metav1.ListOptions{ResourceVersion: "0", FieldSelector: "metadata.name=" + metav1.NamespaceDefault}
	stopWatch := func(w watch.Interface, err error) error {
		if err == nil {
			w.Stop()
		}
		return err
	}
	return []probe{
		{"list pods", func(ctx context.Context) error { _, err := pods.List(ctx, ofNode); return err }},
		{"watch pods", func(ctx context.Context) error { return stopWatch(pods.Watch(ctx, ofNode)) }},
		{"list namespaces", func(ctx context.Context) error { _, err := namespaces.List(ctx, ofOne); return err }},
		{"watch namespaces", func(ctx context.Context) error { return stopWatch(namespaces.Watch(ctx, ofOne)) }},
	}
}

// connect retries the probes until all succeed in one attempt.
func (c Config) connect(ctx context.Context, probes []probe) error {
	retrier := c.Startup
	retrier.OnRetry = func(attempt int, err error, wait time.Duration) {
		c.Machine.Logger.Warn("cannot use the API server yet", "attempt", attempt, "error", err.Error(), "wait", wait.Round(time.Millisecond))
		if c.Startup.OnRetry != nil {
			c.Startup.OnRetry(attempt, err, wait)
		}
	}
	attempts := 0
	err := retrier.Do(ctx, func(ctx context.Context) error {
		attempts++
		return c.attempt(ctx, probes)
	})
	if err != nil {
		return fmt.Errorf("kube: cannot use the API server (attempt %d): %w", attempts, err)
	}
	c.Machine.Logger.Info("the API server answers", "attempt", attempts)
	return nil
}

func (c Config) attempt(ctx context.Context, probes []probe) error {
	err := c.probeAll(ctx, probes)
	if !apierrors.IsForbidden(err) {
		return err
	}
	// A server that has not loaded its roles yet forbids everything. Only a
	// refusal that comes after it said that it is ready is final.
	if !c.serverReady(ctx) {
		return retry.Mark(fmt.Errorf("the server does not report ready, and says: %w", err), retry.Transient, 0)
	}
	return c.probeAll(ctx, probes)
}

// probeAll returns the first error, or one that names every forbidden request.
func (c Config) probeAll(ctx context.Context, probes []probe) error {
	var missing []string
	var refusal error
	for _, p := range probes {
		switch err := failed(p.request, c.withTimeout(ctx, p.do)); {
		case apierrors.IsForbidden(err):
			missing, refusal = append(missing, p.request), cmp.Or(refusal, err)
		case err != nil:
			return err
		}
	}
	if refusal != nil {
		return fmt.Errorf("no permission to %s: %w", strings.Join(missing, ", "), refusal)
	}
	return nil
}

// serverReady is false if the API server may still be starting.
func (c Config) serverReady(ctx context.Context) bool {
	raw := restClient(c.Client)
	if raw == nil {
		return true
	}
	err := c.withTimeout(ctx, func(ctx context.Context) error {
		return raw.Get().AbsPath("/readyz").MaxRetries(0).Do(ctx).Error()
	})
	// Everyone may read /readyz, once the roles are loaded.
	class, _ := Classify(err)
	return class != retry.Transient && !apierrors.IsForbidden(err)
}
