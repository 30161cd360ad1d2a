// Package bpflink opens, updates and detaches XDP, TCX and cgroup links, in the same way
// on every version of package ebpf. None of it needs the link's namespace.
package bpflink
