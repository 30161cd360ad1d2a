// Package e2e tests the agent binary against a real kube-apiserver, etcd and
// kernel, in network and mount namespaces of its own. Only the kubelet is a
// stand-in, and real packets tell whether a pod is enforced. The CNI gate is tested
// with libcni and the bridge plugin, in a VM that runs this test program again.
//
// scripts/e2e.sh finds or installs the servers, and runs the tests.
package e2e

//go:generate sh ../../examples/authz/bpf/build.sh testdata/next.c
//go:generate sh ../../examples/authz/bpf/build.sh testdata/parts.c
