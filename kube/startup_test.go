package kube

import (
	"context"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	clienttesting "k8s.io/client-go/testing"

	"github.com/podenroll/podenroll/retry"
)

// failLists answers the nth list of pods with what fail returns, unless that is nil.
func (c *cluster) failLists(fail func(n int) error) {
	n := 0
	c.client.PrependReactor("list", "pods", func(clienttesting.Action) (bool, runtime.Object, error) {
		n++
		err := fail(n)
		return err != nil, nil, err
	})
}

// runToEnd returns how long Run takes on the bubble's clock, without jitter, and
// its error.
func (c *cluster) runToEnd(ctx context.Context) (time.Duration, error) {
	c.config.Startup.Rand = func() float64 { return 0.5 }
	c.build("v1")
	began := time.Now()
	err := c.enroller.Run(ctx)
	return time.Since(began), err
}

func TestStartupRidesOutTransientErrors(t *testing.T) {
	inCluster(t, func(c *cluster) {
		pod := c.addPod("on", "web")
		errs := []error{syscall.ECONNREFUSED, apierrors.NewServiceUnavailable(""), apierrors.NewTooManyRequests("", 20), io.EOF}
		c.failLists(func(n int) error {
			if n <= len(errs) {
				return errs[n-1]
			}
			return nil
		})
		var waits []time.Duration
		c.config.Startup.Rand = func() float64 { return 0.5 }
		c.config.Startup.OnRetry = func(_ int, _ error, wait time.Duration) { waits = append(waits, wait) }
		c.start("v1")
		c.advance(31 * time.Second)
		c.wantEnrolled(pod)
		if diff := cmp.Diff([]time.Duration{time.Second, 2 * time.Second, 20 * time.Second, 8 * time.Second}, waits); diff != "" {
			c.Errorf("the waits (-want +got):\n%s", diff)
		}
		for _, want := range []string{`attempt=1 error="list pods: connection refused" wait=1s`, "attempt=2 ", "attempt=3 ", "attempt=4 ", `answers" attempt=5`} {
			if !strings.Contains(c.log.String(), want) {
				c.Errorf("the log lacks %q:\n%s", want, c.log.String())
			}
		}
	})
}

func TestStartupReturnsTheLastErrorAfter63Seconds(t *testing.T) {
	inCluster(t, func(c *cluster) {
		c.failLists(func(n int) error {
			if n < 7 {
				return syscall.ECONNREFUSED
			}
			return syscall.ECONNRESET
		})
		took, err := c.runToEnd(c.Context())
		if wantError(c.T, err, "(attempt 7): list pods: connection reset"); took != 63*time.Second {
			c.Errorf("it took %v", took)
		}
	})
}

func TestStartupNamesEveryMissingPermission(t *testing.T) {
	inCluster(t, func(c *cluster) {
		c.failLists(func(int) error { return forbidden("list", "pods") })
		c.client.PrependWatchReactor("namespaces", func(clienttesting.Action) (bool, watch.Interface, error) {
			return true, nil, forbidden("watch", "namespaces")
		})
		took, err := c.runToEnd(c.Context())
		wantError(c.T, err, "no permission to list pods, watch namespaces", `User "daemon"`)
		if class, _ := Classify(err); took != 0 || class != retry.Permanent || !apierrors.IsForbidden(err) {
			c.Errorf("a %s error after %v", class, took)
		}
	})
}

func TestStartupReturnsUnauthorizedAtOnce(t *testing.T) {
	inCluster(t, func(c *cluster) {
		c.failLists(func(int) error { return apierrors.NewUnauthorized("") })
		took, err := c.runToEnd(c.Context())
		if wantError(c.T, err, "401 Unauthorized"); took != 0 {
			c.Errorf("it took %v", took)
		}
	})
}

func TestStartupNoticesAPermissionLostAfterTheProbes(t *testing.T) {
	inCluster(t, func(c *cluster) {
		c.failLists(func(n int) error {
			if n > 1 {
				return forbidden("list", "pods")
			}
			return nil
		})
		took, err := c.runToEnd(c.Context())
		if wantError(c.T, err, "no permission to list pods"); took != 10*time.Second {
			c.Errorf("it took %v", took)
		}
	})
}

func TestStartupStopsAtOnce(t *testing.T) {
	for name, server := range map[string]http.HandlerFunc{
		"in a wait":    func(w http.ResponseWriter, _ *http.Request) { answer(w, apierrors.NewServiceUnavailable("")) },
		"in a request": func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() },
	} {
		inCluster(t, func(c *cluster) {
			c.config.Client = clientFor(c.T, server)
			ctx, cancel := context.WithCancel(c.Context())
			time.AfterFunc(4*time.Second, cancel)
			if took, err := c.runToEnd(ctx); err != nil || took != 4*time.Second {
				c.Errorf("%s: %v after %v, want nil after 4s", name, err, took)
			}
		})
	}
}

func TestStartupTimesOutOnAFrozenServer(t *testing.T) {
	inCluster(t, func(c *cluster) {
		c.config.Client = clientFor(c.T, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
		took, err := c.runToEnd(c.Context())
		if wantError(c.T, err, "list pods: no answer within 10s"); took != (63+7*10)*time.Second {
			c.Errorf("it took %v", took)
		}
	})
}

func TestForbiddenIsTransientUntilTheServerIsReady(t *testing.T) {
	for name, test := range map[string]struct {
		readyz   func(n int64) int // the answer to the nth check
		attempts int
		// allowedFrom is the check after which the roles are there; 0 is never.
		allowedFrom int64
	}{
		"ready":                {func(int64) int { return 200 }, 1, 0},
		"no readyz":            {func(int64) int { return 404 }, 1, 0},
		"ready only just now":  {func(int64) int { return 200 }, 1, 1},
		"starting":             {func(n int64) int { return []int{403, 500, 200}[n-1] }, 3, 3},
		"starting, and denied": {func(n int64) int { return []int{403, 500, 200}[n-1] }, 3, 0},
		"readyz is forbidden":  {func(int64) int { return 403 }, 7, 0},
	} {
		inCluster(t, func(c *cluster) {
			var checks atomic.Int64
			c.config.Client = clientFor(c.T, func(w http.ResponseWriter, r *http.Request) {
				switch {
				case r.URL.Path == "/readyz":
					http.Error(w, "", test.readyz(checks.Add(1)))
				case test.allowedFrom == 0 || checks.Load() < test.allowedFrom:
					answer(w, forbidden("list", "pods"))
				case r.URL.Query().Get("watch") == "":
					_, _ = io.WriteString(w, "{}")
				}
			})
			config := c.config.withDefaults()
			err := config.connect(c.Context(), config.watchProbes())
			if checks.Load() != int64(test.attempts) || (err == nil) != (test.allowedFrom > 0) {
				c.Errorf("%s: %v after %d attempts, want %d", name, err, checks.Load(), test.attempts)
			}
			if err != nil {
				wantError(c.T, err, "no permission to list pods, watch pods, list namespaces, watch namespaces")
			}
		})
	}
}
