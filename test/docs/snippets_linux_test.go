package docs_test

import (
	"net/netip"
	"testing"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel"
	"github.com/podenroll/podenroll/backend/kernel/kerneltest"
)

func _(t *testing.T, enroll func(*testing.T, *kernel.Backend, backend.Pod)) {
	node := kerneltest.NewNode(t)
	pod := node.NewPod("uid", netip.MustParseAddr("10.0.0.1"))
	dataplane, err := kernel.New(node.Config(kernel.Config{Inbound: objs.Authz}))
	if err != nil {
		t.Fatal(err)
	}
	enroll(t, dataplane, pod.Pod) // as your daemon does
	if arrived, err := pod.Receives(kerneltest.Packet{Port: 23}); arrived || err != nil {
		t.Errorf("telnet arrived: %t, error: %v", arrived, err)
	}
}
