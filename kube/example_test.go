package kube_test

import (
	"context"
	"log"
	"net/netip"
	"os"
	"time"

	"github.com/cilium/ebpf"
	"k8s.io/client-go/kubernetes"

	"github.com/podenroll/podenroll/backend/kernel"
	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/kube"
)

// What the daemon has already.
var (
	ctx    context.Context
	client kubernetes.Interface
	objs   struct{ Authz, Mark *ebpf.Program }
)

func Example() {
	dataplane, err := kernel.New(kernel.Config{PinPath: "/sys/fs/bpf/mydaemon", Inbound: objs.Authz, Outbound: objs.Mark})
	if err != nil {
		log.Fatal(err)
	}
	policy, err := kube.LabelPolicy("podenroll/mode=enforce")
	if err != nil {
		log.Fatal(err)
	}
	enroller, err := kube.New(kube.Config{
		Client:     client,
		Node:       os.Getenv("NODE_NAME"),
		Policy:     policy,
		Annotation: "podenroll/enforced=true",
		ViaStatus:  true,
		Machine:    fsm.Config{Backend: dataplane},
	})
	if err != nil {
		log.Fatal(err)
	}
	if err := enroller.Run(ctx); err != nil {
		log.Fatal(err)
	}
}

// The daemon's side of a chained CNI plugin.
func ExampleEnroller_Enroll() {
	var (
		enroller   *kube.Enroller // which is running
		uid, netns string         // the plugin's K8S_POD_UID and CNI_NETNS
		ips        []netip.Addr   // from its prevResult
	)
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	if _, err := enroller.Enroll(ctx, uid, netns, ips); err != nil {
		log.Print("fail the ADD: ", err)
	}
}
