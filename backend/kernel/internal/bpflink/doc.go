// Package bpflink opens, updates and detaches XDP and TCX links, in the same way
// on every version of package ebpf. None of it needs the link's namespace.
package bpflink
