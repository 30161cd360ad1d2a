// Package pins owns the pin folder: its layout, its lock, and the markers that
// say which sandbox is which pod's. It is the only room that builds a path in a
// bpffs.
//
// A bpffs has no regular files, so what is not a pin is a folder or a symbolic
// link. docs/reference/kernel-pins.md describes the layout, which released daemons also read:
//
//	version -> 1
//	maps/NAME
//	programs/ID
//	pods/UID@COOKIE/netns -> PATH
//	pods/UID@COOKIE/control
//	pods/UID@COOKIE/POINT-IFINDEX
//	pods/UID@COOKIE/POINT-IFINDEX-netlink
//	programs/new-link@COOKIE
//	programs/tailcalls/ID/MAPID
//	programs/tailcalls/ID/POINT-IFINDEX@COOKIE
//	programs/parts/UID@COOKIE/PART@POINT-IFINDEX
//	programs/parts/UID@COOKIE/PART@cgroup
//	programs/cgroups/UID/PART
//	notes/UID/STEP@COOKIE -> JSON
//
// A Store lasts as long as the daemon, a Marker as long as its sandbox has
// anything of ours, and a Ledger from one inspection to the next.
package pins
