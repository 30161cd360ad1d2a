// Package fsm enrolls pods in a dataplane, and marks a pod as managed only
// while its programs are really there.
//
// A daemon makes a [Machine] from a backend and an [Annotator], runs it, and
// tells it about pods:
//
//	machine, err := fsm.New(fsm.Config{Backend: dataplane, Annotator: annotator})
//	go machine.Run(ctx)
//
//	machine.Update(pod)            // from any event handler; never blocks on I/O
//	machine.Delete(uid)
//	machine.Synced()               // the pod list is complete: pruning may start
//	err = machine.Enroll(ctx, pod) // for a CNI ADD: returns once the pod is enforced
//
// Package kube does all of that from informers.
//
// Each pod goes Pending → Attaching → Attached → Annotated, and back through
// Detaching and Detached; [Edges] is the whole table. An attempt finds the
// pod's sandbox, inspects it, does only what is missing, verifies, and then
// writes the annotation. A failed attempt is retried fast, then periodically
// for ever. Converged pods are inspected again and again, and repaired. There
// is no state file: every start inspects the kernel.
//
// All decisions are made by [Core], which is synchronous and deterministic:
// events and results go in, calls and a deadline come out. A Machine only adds
// goroutines and a clock, so the scenarios and properties that drive a Core
// check what ships. Most daemons never touch a Core.
package fsm
