// Package clsbpf attaches TC programs as direct-action cls_bpf filters, for
// kernels without TCX.
package clsbpf
