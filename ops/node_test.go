package ops

import (
	"context"
	"fmt"
	"log/slog"
	"net/netip"
	"testing"

	"github.com/podenroll/podenroll/backend/fake"
	"github.com/podenroll/podenroll/fsm"
)

// node is a running machine on a fake kernel.
type node struct {
	*fsm.Machine
	t      *testing.T
	kernel *fake.Kernel
	pods   int
}

func startNode(t *testing.T, record int) *node {
	t.Helper()
	n := &node{t: t, kernel: fake.NewKernel()}
	dataplane, err := n.kernel.Start("authz")
	n.must(err)
	n.Machine, err = fsm.New(fsm.Config{Backend: dataplane, NoAnnotation: true, Record: record, Logger: slog.New(slog.DiscardHandler)})
	n.must(err)
	ctx, stop := context.WithCancel(context.Background())
	stopped := make(chan error)
	go func() { stopped <- n.Run(ctx) }()
	t.Cleanup(func() {
		stop()
		n.must(<-stopped)
	})
	return n
}

func (n *node) must(err error) {
	n.t.Helper()
	if err != nil {
		n.t.Fatal(err)
	}
}

// enroll returns the name of a new pod once that is enforced.
func (n *node) enroll() string {
	n.t.Helper()
	n.pods++
	ips := []netip.Addr{netip.AddrFrom4([4]byte{10, 0, byte(n.pods >> 8), byte(n.pods)})}
	pod := fsm.Pod{UID: fmt.Sprint("uid-", n.pods), Namespace: "shop", Name: fmt.Sprint("web-", n.pods), IPs: ips, Intent: fsm.Wanted}
	_, err := n.kernel.CreateSandbox(pod.UID, ips, 1)
	n.must(err)
	n.must(n.Update(pod))
	n.must(n.Enroll(n.t.Context(), pod))
	return pod.String()
}
