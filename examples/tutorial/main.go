// Command tutorial is the daemon of docs/tutorial.md. It enforces one pod and exits or, with the
// argument "uninstall", removes what it has attached.
package main

import (
	"context"
	"fmt"
	"log"
	"net/netip"
	"os"
	"slices"

	"github.com/podenroll/podenroll/backend/kernel"
	"github.com/podenroll/podenroll/fsm"
)

func main() {
	if err := run(slices.Contains(os.Args, "uninstall")); err != nil {
		log.Fatal(err)
	}
}

func run(uninstall bool) error {
	// What to attach, and where to keep it across restarts.
	object := kernel.Object{Path: "bin/noping.o", Inbound: "no_ping"}
	dataplane, err := kernel.Load(object, kernel.Config{PinPath: "/sys/fs/bpf/tutorial"})
	if err != nil {
		return err
	}
	defer dataplane.Close()

	// The machine decides what each pod needs, and retries until it has that.
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	machine, err := fsm.New(fsm.Config{Dataplane: dataplane, NoAnnotation: true, OnTransition: func(t fsm.Transition) {
		fmt.Printf("%v: %v (%s)\n", t.Pod, t.To, t.Reason)
		if t.To == fsm.Annotated {
			stop() // a real daemon would run on, and watch for drift
		}
	}})
	if err != nil {
		return err
	}
	if uninstall {
		machine.Synced() // there is no pod, so all that is attached is left over
		return machine.Uninstall(ctx)
	}

	// On a cluster, package kube makes this call for each pod of the node.
	err = machine.Update(fsm.Pod{
		UID: "1", Namespace: "shop", Name: "web", Intent: fsm.Wanted,
		IPs: []netip.Addr{netip.MustParseAddr("10.0.0.2")}, NetnsPath: "/run/netns/web",
	})
	if err != nil {
		return err
	}
	return machine.Run(ctx)
}
