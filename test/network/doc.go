// Package network holds the kernel backend to real packets, on the networks that
// people run. Its tests use kernel features that could harm a machine, so they run
// only in a VM: make test-network.
package network
