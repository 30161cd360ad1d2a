// Package tc drives a TC hook as a whole. The daemon attaches by one mechanism,
// TCX or cls_bpf, but earlier code or settings may have used the other, so both
// are read and cleared.
package tc
