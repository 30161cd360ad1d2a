// Package kube runs a [fsm.Machine] on a Kubernetes node. It watches the node's
// pods and all namespaces, asks one [Policy] which pods are wanted, and writes
// the annotation, Events and an optional readiness condition:
//
//	enroller, err := kube.New(kube.Config{
//		Client:     client,
//		Node:       os.Getenv("NODE_NAME"),
//		Policy:     kube.KmeshPolicy,
//		Annotation: kube.KmeshAnnotation,
//		Machine:    fsm.Config{Backend: dataplane},
//	})
//	err = enroller.Run(ctx)
//
// A pod is enrolled as soon as its status has an IP, ready or not, or earlier by
// [Enroller.Enroll], and stays enforced while it terminates. Pods that have
// finished or use the host's network are never wanted. A pod whose namespace has
// not been seen is left as it is. [Config.Decide] is a policy that can also say so of
// any pod, and that chooses its plan.
//
// The client needs list and watch on pods and namespaces, patch on pods or
// pods/status for the annotation and the condition, and create and patch on events.
// docs/reference/kube.md is the manual.
package kube
