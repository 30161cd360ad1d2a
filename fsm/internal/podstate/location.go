package podstate

import (
	"net/netip"
	"slices"
)

// Location is what a sandbox is looked up by: IPs, and perhaps a path. Its slice
// is never changed in place.
type Location struct {
	IPs  []netip.Addr
	Path string
}

// Empty reports whether there is nothing to look for. A path alone is not enough,
// since a sandbox is recognised by an IP.
func (l Location) Empty() bool { return len(l.IPs) == 0 }

// Covers reports whether other says nothing that l does not.
func (l Location) Covers(other Location) bool {
	if other.Path != "" && other.Path != l.Path {
		return false
	}
	for _, ip := range other.IPs {
		if !slices.Contains(l.IPs, ip) {
			return false
		}
	}
	return true
}

// Equal reports whether both say the same, in any order.
func (l Location) Equal(other Location) bool { return l.Covers(other) && other.Covers(l) }
