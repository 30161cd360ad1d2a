// Package rtnl speaks rtnetlink: it lists interfaces, addresses and TC filters,
// and changes filters, qdiscs and XDP programs. It knows nothing of pods.
//
// Package nl builds the requests, but netlink.Handle is not used: that hides the
// socket, which the namespace's cookie is read from, and it decodes far more
// than a check of every pod can afford.
package rtnl
