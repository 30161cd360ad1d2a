package metrics_test

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/fake"
	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/internal/bubble"
	"github.com/podenroll/podenroll/retry"
)

// node is a running machine on the simulated kernel, in a synctest bubble. It is
// its own annotator.
type node struct {
	*fsm.Machine
	t         *testing.T
	kernel    *fake.Kernel
	dataplane backend.Backend
	lastIP    netip.Addr
	// withdrawErr is Unannotate's answer.
	withdrawErr error
}

func (n *node) Annotate(context.Context, fsm.Pod) (uint64, error)   { return 0, nil }
func (n *node) Unannotate(context.Context, fsm.Pod) (uint64, error) { return 0, n.withdrawErr }

func onNode(t *testing.T, test func(*testing.T, *node)) {
	onNodeWith(t, func(*node, *fsm.Config) {}, test)
}

func onNodeWith(t *testing.T, edit func(*node, *fsm.Config), test func(*testing.T, *node)) {
	bubble.Test(t, func(t *testing.T) {
		n := &node{t: t, kernel: fake.NewKernel(), lastIP: netip.MustParseAddr("10.0.0.0")}
		var err error
		n.dataplane, err = n.kernel.Start("v1")
		n.must(err)
		policy := retry.DefaultPolicy()
		policy.Jitter = 0
		config := fsm.Config{Backend: n.dataplane, Annotator: n, Settings: fsm.Settings{Retry: policy}, Logger: slog.New(slog.DiscardHandler)}
		edit(n, &config)
		n.Machine, err = fsm.New(config)
		n.must(err)
		stopped := make(chan error)
		go func() { stopped <- n.Run(t.Context()) }()
		t.Cleanup(func() { n.must(<-stopped) })
		test(t, n)
	})
}

func (n *node) must(err error) {
	n.t.Helper()
	if err != nil {
		n.t.Fatal(err)
	}
}

// pod makes the sandbox of a wanted pod whose UID is "uid-" and its name.
func (n *node) pod(name string) fsm.Pod {
	namespace, name, _ := strings.Cut(name, "/")
	n.lastIP = n.lastIP.Next()
	pod := fsm.Pod{UID: "uid-" + name, Namespace: namespace, Name: name, IPs: []netip.Addr{n.lastIP}, Intent: fsm.Wanted}
	_, err := n.kernel.CreateSandbox(pod.UID, pod.IPs, 1)
	n.must(err)
	return pod
}

func (n *node) update(pods ...fsm.Pod) {
	for _, pod := range pods {
		n.must(n.Update(pod))
	}
	bubble.Wait()
}

// advance moves the bubble's fake clock.
func (n *node) advance(d time.Duration) {
	time.Sleep(d)
	bubble.Wait()
}

func get(handler http.Handler, target string) *httptest.ResponseRecorder {
	response := httptest.NewRecorder()
	handler.ServeHTTP(response, httptest.NewRequest(http.MethodGet, target, nil))
	return response
}
