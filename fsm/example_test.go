package fsm_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"net/netip"
	"syscall"
	"time"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/fake"
	"github.com/podenroll/podenroll/fsm"
)

// acceptAll stands in for the API server. Package kube has the real Annotator.
type acceptAll struct{}

func (acceptAll) Annotate(context.Context, fsm.Pod) (uint64, error)   { return 0, nil }
func (acceptAll) Unannotate(context.Context, fsm.Pod) (uint64, error) { return 0, nil }

// fakeNode returns a simulated kernel, a daemon's backend on it, and a pod that
// runs there.
func fakeNode() (*fake.Kernel, backend.Backend, fsm.Pod) {
	kernel := fake.NewKernel()
	pod := fsm.Pod{UID: "4f1c", Namespace: "shop", Name: "web", Intent: fsm.Wanted, IPs: []netip.Addr{netip.MustParseAddr("10.0.0.7")}}
	pod.NetnsPath, _ = kernel.CreateSandbox(pod.UID, pod.IPs, 1)
	dataplane, _ := kernel.Start("v1")
	return kernel, dataplane, pod
}

func ExampleMachine() {
	kernel, dataplane, pod := fakeNode()
	kernel.Fail(fake.Fault{Op: backend.OpTCAttach, Err: syscall.EINVAL, Times: 1})

	ctx, stop := context.WithCancel(context.Background())
	machine, err := fsm.New(fsm.Config{
		Backend: dataplane, Annotator: acceptAll{}, Logger: slog.New(slog.DiscardHandler),
		OnTransition: func(t fsm.Transition) {
			if fmt.Println(t.Pod, t.To); t.Err != nil {
				fmt.Printf("  %s: %v\n", t.Op, t.Err)
			} else if t.To == fsm.Annotated {
				stop()
			}
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	if err := machine.Update(pod); err != nil {
		log.Fatal(err)
	}
	machine.Synced()
	if err := machine.Run(ctx); err != nil {
		log.Fatal(err)
	}
	// Output:
	// shop/web Pending
	// shop/web Attaching
	// shop/web Failed
	//   tc.attach: invalid argument
	// shop/web Pending
	// shop/web Attaching
	// shop/web Attached
	// shop/web Annotated
}

func ExampleMachine_Enroll() {
	_, dataplane, pod := fakeNode()
	machine, err := fsm.New(fsm.Config{Backend: dataplane, Annotator: acceptAll{}})
	if err != nil {
		log.Fatal(err)
	}
	ctx, stop := context.WithTimeout(context.Background(), time.Minute)
	defer stop()
	go func() {
		if err := machine.Run(ctx); err != nil {
			log.Print(err)
		}
	}()

	// In the handler of a CNI ADD, before any informer has seen the pod:
	err = machine.Enroll(ctx, pod)
	status, _ := machine.Status(pod.UID)
	fmt.Println(err, status.Enforced)
	// Output: <nil> true
}

func ExampleCore() {
	_, dataplane, pod := fakeNode()
	now := time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)
	core, err := fsm.NewCore(fsm.CoreConfig{}, now)
	if err != nil {
		log.Fatal(err)
	}
	if err := core.Update(now, pod); err != nil {
		log.Fatal(err)
	}
	for call, ok := core.Next(now); ok; call, ok = core.Next(now) {
		fmt.Print(call.Op, " ")
		core.Done(now, call.Do(context.Background(), dataplane, acceptAll{}))
	}
	status, _ := core.Status(pod.UID)
	fmt.Println("→", status.State)
	// Output: netns inspect control.set xdp.attach tc.attach inspect annotate → Annotated
}
