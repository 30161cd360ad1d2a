// Command newcomer is the program that test-dist.sh builds in a new module.
package main

import (
	"context"
	"fmt"
	"log"
	"net/netip"
	"time"

	"github.com/podenroll/podenroll/backend/fake"
	"github.com/podenroll/podenroll/fsm"
)

type annotator struct{}

func (annotator) Annotate(context.Context, fsm.Pod) (uint64, error)   { return 0, nil }
func (annotator) Unannotate(context.Context, fsm.Pod) (uint64, error) { return 0, nil }

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	pod := fsm.Pod{UID: "4f1c", Namespace: "shop", Name: "web", IPs: []netip.Addr{netip.MustParseAddr("10.0.0.7")}}
	kernel := fake.NewKernel()
	_, err := kernel.CreateSandbox(pod.UID, pod.IPs, 1)
	check(err)
	dataplane, err := kernel.Start("v1")
	check(err)
	machine, err := fsm.New(fsm.Config{Backend: dataplane, Annotator: annotator{}})
	check(err)
	go func() { check(machine.Run(ctx)) }()
	check(machine.Enroll(ctx, pod))
	if enforced, _ := kernel.Probe(pod.UID); enforced {
		fmt.Println(pod, "is enforced")
	}
}
