// Package node tests the manifests of examples/deploy on a real node: a kubelet,
// containerd and runc in a qemu VM, with the control plane outside it.
//
// Every container is a probe. From its start it sends packets that the example's
// policy forbids, and packets that it permits. A witness on the node counts them, and
// answers with one of each kind. With a gate no forbidden packet may arrive, in either
// direction. Without one, the same cases must leak.
//
// scripts/test-node.sh installs what the tests need, and runs them.
package node
