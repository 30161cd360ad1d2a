// Package xdp drives XDP hooks. It attaches by pinned links, and takes over what
// earlier code has left: a program attached by netlink, or a link whose pin is
// out of sight.
package xdp
