package kernel

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/cpu"

	"github.com/podenroll/podenroll/backend"
)

// ipMapStep is the name of the step for [ObjectParts.IPMap].
const ipMapStep = "ip-map"

// addIPMapStep leaves a step of the daemon's own that has the name. The map may be nil: a
// daemon without one still needs the step, to take it off the pods that an earlier one gave it.
func (c *Config) addIPMapStep(ipMap *ebpf.Map) {
	steps := map[string]backend.Step{ipMapStep: MapEntries(func(pod backend.StepPod) []Entry {
		if ipMap == nil {
			return nil
		}
		return ipEntries(ipMap, pod.IPs)
	})}
	maps.Copy(steps, c.Steps)
	c.Steps = steps
}

// useIPMap gives the step the object's map of that name.
func (c *Config) useIPMap(loaded *ebpf.Collection, name string) error {
	m := loaded.Maps[name]
	switch {
	case c.Steps[ipMapStep] != nil:
		return fmt.Errorf("IPMap makes the step %q, and Steps has one of that name", ipMapStep)
	case m == nil:
		return fmt.Errorf("it has no map %q, only %q", name, slices.Sorted(maps.Keys(loaded.Maps)))
	case m.Type() != ebpf.Hash || m.KeySize() != 4 && m.KeySize() != 16:
		return fmt.Errorf("IPMap %q is a map of type %s with keys of %d bytes: want Hash, and 4 or 16", name, m.Type(), m.KeySize())
	case c.Observe:
		c.addIPMapStep(nil) // its map is not that of the daemon which acts
		return nil
	}
	kept, err := m.Clone() // closed when the Backend is collected
	c.addIPMapStep(kept)
	return err
}

// ipEntries returns an entry with the value 1 for each address that fits the map's key.
func ipEntries(m *ebpf.Map, ips []netip.Addr) (entries []Entry) {
	one := make([]byte, m.ValueSize())
	if cpu.IsBigEndian {
		one[len(one)-1] = 1
	} else {
		one[0] = 1
	}
	for _, ip := range ips {
		if key := ipKey(ip, m.KeySize()); key != nil {
			entries = append(entries, Entry{Map: m, Key: key, Value: one})
		}
	}
	return entries
}

// ipKey returns an address in network order, or nil if it does not fit. In 16 bytes, an IPv4
// address is ::ffff:a.b.c.d.
func ipKey(ip netip.Addr, size uint32) []byte {
	switch {
	case size == 16:
		return netip.AddrFrom16(ip.As16()).AsSlice()
	case ip.Is4():
		return ip.AsSlice()
	}
	return nil
}
