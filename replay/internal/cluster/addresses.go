package cluster

import (
	"encoding/binary"
	"net/netip"
)

// AddressChoice says which addresses a new sandbox gets.
type AddressChoice string

const (
	// AddressDefault is a new IPv4 address. The pod keeps its IPv6 address and its
	// path, so that a silent change can be found.
	AddressDefault AddressChoice = ""
	// AddressNew is two new addresses.
	AddressNew AddressChoice = "new"
	// AddressReused is like AddressNew, with the IPv4 address that was freed last.
	AddressReused AddressChoice = "reused"
	// AddressSame is the last sandbox's addresses, unless another pod has them now.
	AddressSame AddressChoice = "same"
)

// addresses is the node's IP allocation.
type addresses struct {
	issued    uint32
	holders   map[netip.Addr]int // how many sandboxes hold each IPv4 address
	lastFreed netip.Addr
}

// allocate returns the addresses of the pod's next sandbox.
func (a *addresses) allocate(pod *Pod, choice AddressChoice) []netip.Addr {
	ips := []netip.Addr{a.nextV4(), newV6(pod, choice)}
	last := pod.Sandbox(0)
	switch {
	case choice == AddressReused && a.lastFreed.IsValid() && a.isFree(a.lastFreed):
		ips[0] = a.lastFreed
	case choice == AddressDefault && last != nil:
		ips[1] = last.IPs[1]
	case choice == AddressSame && last != nil && a.canRepeat(last):
		ips = last.IPs
	}
	a.holders[ips[0]]++
	return ips
}

// canRepeat reports whether a new sandbox may have the addresses of the pod's last.
// Without a path nothing would tell the two apart.
func (a *addresses) canRepeat(last *Sandbox) bool {
	return last.Path != "" && (last.Truth.Running || a.isFree(last.IPs[0]))
}

func (a *addresses) isFree(v4 netip.Addr) bool { return a.holders[v4] == 0 }

// nextV4 goes round 10.0.0.0/8, without its first and last address.
func (a *addresses) nextV4() netip.Addr {
	const hosts = 1<<24 - 2
	a.issued++
	var v4 [4]byte
	binary.BigEndian.PutUint32(v4[:], 10<<24|(a.issued%hosts+1))
	return netip.AddrFrom4(v4)
}

func newV6(pod *Pod, choice AddressChoice) netip.Addr {
	v6 := [16]byte{0xfd}
	binary.BigEndian.PutUint32(v6[12:], uint32(pod.Number))
	if choice != AddressDefault {
		binary.BigEndian.PutUint32(v6[8:], uint32(pod.SandboxesMade))
	}
	return netip.AddrFrom16(v6)
}

func (a *addresses) free(v4 netip.Addr) {
	a.holders[v4]--
	if a.isFree(v4) {
		delete(a.holders, v4)
		a.lastFreed = v4
	}
}
