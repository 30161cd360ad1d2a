// Package e2e tests the agent binary against a real kube-apiserver, etcd and
// kernel, in network and mount namespaces of its own. Only the kubelet is a
// stand-in, and real packets tell whether a pod is enforced.
//
// scripts/e2e.sh finds or installs the servers, and runs the tests.
package e2e

//go:generate sh ../../examples/authz/bpf/build.sh testdata/next.c
