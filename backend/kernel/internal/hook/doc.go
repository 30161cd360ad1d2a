// Package hook is the contract between the backend, which decides what belongs
// on each hook, and the drivers, which know how to put it there:
//
//	xdp       XDP links, and XDP that earlier code attached by netlink
//	tc        a TC hook as a whole, through its two mechanisms:
//	  tcx     TCX links
//	  clsbpf  cls_bpf filters
package hook
