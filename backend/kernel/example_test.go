package kernel_test

import (
	"fmt"
	"log"

	"github.com/cilium/ebpf"

	"github.com/podenroll/podenroll/backend/kernel"
)

// objs stands for what bpf2go has loaded.
var objs struct {
	Authz, Mark *ebpf.Program
	Managed     *ebpf.Map
}

func ExampleNew() {
	dataplane, err := kernel.New(kernel.Config{PinPath: "/sys/fs/bpf/mydaemon", Inbound: objs.Authz, Outbound: objs.Mark})
	if err != nil {
		log.Fatal(err)
	}
	defer dataplane.Close() // the pods keep their programs
}

// A daemon that used to attach its programs itself, and that sees the host's
// /proc through a volume.
func ExampleNew_takeOver() {
	dataplane, err := kernel.New(kernel.Config{
		PinPath:    "/sys/fs/bpf/mydaemon",
		Inbound:    objs.Authz,
		Outbound:   objs.Mark,
		ControlMap: objs.Managed,
		TakeOver:   []string{"xdp_authz", "tc_mark"},
		Resolvers:  []kernel.Resolver{kernel.FromPath(), kernel.FromProc("/host/proc")},
		HostNetns:  "/host/proc/1/ns/net",
	})
	if err != nil {
		log.Fatal(err)
	}
	defer dataplane.Close()
}

func ExamplePreflight() {
	for _, check := range kernel.Preflight(kernel.Config{PinPath: "/sys/fs/bpf/mydaemon"}) {
		if check.Verdict != kernel.CheckOK {
			fmt.Printf("%s: %s: %s\n", check.Name, check.Found, check.Advice)
		}
	}
}
