package taint

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	k8stesting "k8s.io/client-go/testing"
	"k8s.io/klog/v2"

	"github.com/podenroll/podenroll/clock"
)

const nodeName, ours = "worker-1", "example.com/not-ready"

var nodesResource = corev1.SchemeGroupVersion.WithResource("nodes")

// nodeWith takes taints as KEY or KEY:EFFECT.
func nodeWith(taints ...string) *corev1.Node {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: nodeName}}
	for _, text := range taints {
		key, effect, _ := strings.Cut(text, ":")
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: key, Effect: corev1.TaintEffect(effect)})
	}
	return node
}

func wantTaints(t *testing.T, client *fake.Clientset, want ...string) {
	t.Helper()
	node, err := client.Tracker().Get(nodesResource, "", nodeName)
	if err != nil {
		t.Fatal(err)
	}
	if got := node.(*corev1.Node).Spec.Taints; !slices.Equal(got, nodeWith(want...).Spec.Taints) {
		t.Errorf("the taints are %v, want %v", got, want)
	}
}

// removeOnFakeTime ends each of Remove's waits at once, and returns its log.
func removeOnFakeTime(ctx context.Context, client *fake.Clientset) (log string, err error) {
	var text strings.Builder
	ctx, cancel := context.WithTimeout(klog.NewContext(ctx, logr.FromSlogHandler(slog.NewTextHandler(&text, nil))), time.Minute)
	defer cancel()
	timers := clock.NewFake(time.Unix(0, 0))
	go func() {
		for ctx.Err() == nil && timers.WaitForTimers(ctx, 1) == nil {
			timers.Step()
		}
	}()
	err = remove(ctx, timers, client, nodeName, ours)
	return text.String(), err
}

func TestOnlyTheTaintsWithTheKeyGo(t *testing.T) {
	for name, test := range map[string]struct {
		before, after []string
		requests      int
	}{
		"no taints":      {nil, nil, 1},
		"only others":    {[]string{"a", ours + "-yet"}, []string{"a", ours + "-yet"}, 1},
		"only ours":      {[]string{ours}, nil, 2},
		"among others":   {[]string{"a", ours, "b"}, []string{"a", "b"}, 2},
		"in two effects": {[]string{ours + ":NoSchedule", "a", ours + ":NoExecute", "b"}, []string{"a", "b"}, 2},
	} {
		t.Run(name, func(t *testing.T) {
			client := fake.NewSimpleClientset(nodeWith(test.before...))
			if _, err := removeOnFakeTime(t.Context(), client); err != nil {
				t.Fatal(err)
			}
			wantTaints(t, client, test.after...)
			if got := len(client.Actions()); got != test.requests {
				t.Errorf("%d requests, want %d", got, test.requests)
			}
		})
	}
}

func TestAnEditBetweenTheReadAndThePatchIsKept(t *testing.T) {
	for name, test := range map[string]struct{ edited, after []string }{
		"an earlier taint goes": {[]string{ours, "b"}, []string{"b"}},
		"one comes before":      {[]string{"new", "a", ours, "b"}, []string{"new", "a", "b"}},
		"one comes after":       {[]string{"a", ours, "b", "new"}, []string{"a", "b", "new"}},
		"ours goes":             {[]string{"a", "b"}, []string{"a", "b"}},
		"all go":                {nil, nil},
		"ours comes again":      {[]string{"a", ours, "b", ours + ":NoExecute"}, []string{"a", "b"}},
	} {
		t.Run(name, func(t *testing.T) {
			client := fake.NewSimpleClientset(nodeWith("a", ours, "b"))
			edited := false
			client.PrependReactor("patch", "nodes", func(k8stesting.Action) (bool, runtime.Object, error) {
				if !edited {
					edited = true
					if err := client.Tracker().Update(nodesResource, nodeWith(test.edited...), ""); err != nil {
						t.Error(err)
					}
				}
				return false, nil, nil
			})
			if _, err := removeOnFakeTime(t.Context(), client); err != nil {
				t.Fatal(err)
			}
			wantTaints(t, client, test.after...)
		})
	}
}

func TestEveryFailureIsLoggedAndRetried(t *testing.T) {
	const failures = 100
	for verb, failure := range map[string]error{
		"get":   apierrors.NewNotFound(nodesResource.GroupResource(), nodeName),
		"patch": apierrors.NewForbidden(nodesResource.GroupResource(), nodeName, errors.New("no role")),
	} {
		client, calls := fake.NewSimpleClientset(nodeWith(ours)), 0
		client.PrependReactor(verb, "nodes", func(k8stesting.Action) (bool, runtime.Object, error) {
			calls++
			return calls <= failures, nil, failure
		})
		log, err := removeOnFakeTime(t.Context(), client)
		if logged := strings.Count(log, verb+" the node: "); err != nil || logged != failures {
			t.Errorf("%s: error %v, and %d of %d failures logged", verb, err, logged, failures)
		}
		wantTaints(t, client)
	}
}

func TestTheEndOfTheContextNamesTheLastFailure(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	client := fake.NewSimpleClientset(nodeWith(ours))
	client.PrependReactor("patch", "nodes", func(k8stesting.Action) (bool, runtime.Object, error) {
		cancel()
		return true, nil, apierrors.NewServiceUnavailable("etcd is away")
	})
	if _, err := removeOnFakeTime(ctx, client); !errors.Is(err, context.Canceled) || !apierrors.IsServiceUnavailable(err) {
		t.Errorf("the error is %v", err)
	}
	wantTaints(t, client, ours)
}

func TestBadArgumentsMakeNoRequest(t *testing.T) {
	client := fake.NewSimpleClientset(nodeWith(ours))
	for _, test := range []struct{ node, key, want string }{
		{"", ours, "is not a node's name"},
		{"../pods", ours, "is not a node's name"},
		{nodeName, "", "is not a taint's key"},
		{nodeName, ours + "=true:NoSchedule", "has no value or effect"},
	} {
		if err := Remove(t.Context(), client, test.node, test.key); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%+v: the error is %v", test, err)
		}
	}
	if err := Remove(t.Context(), nil, nodeName, ours); err == nil || len(client.Actions()) > 0 {
		t.Errorf("without a client the error is %v; requests: %v", err, client.Actions())
	}
}
