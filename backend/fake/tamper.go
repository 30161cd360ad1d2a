package fake

import (
	"fmt"
	"slices"

	"github.com/podenroll/podenroll/backend"
)

// Tamper deletes the pod's map entry, or detaches our XDP or TC program from
// each of its interfaces, as a third party would.
func (k *Kernel) Tamper(uid string, part backend.Part) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	ns := k.byUID[uid]
	switch {
	case ns == nil:
	case part == backend.Control:
		delete(k.control, ns.cookie)
	default:
		for _, iface := range ns.interfaces {
			iface.hook(part).detachAll((*link).ours)
		}
	}
	return nil
}

// SetForeign attaches or detaches someone else's program on each of the pod's
// interfaces. On XDP it pushes ours out; on TC it goes ahead of ours, which is then
// [backend.Doubtful]. So is every pod's XDP hook while a TC one is attached: that runs on
// the host, from where it could redirect packets into any pod.
func (k *Kernel) SetForeign(uid string, part backend.Part, attached bool) error {
	if part != backend.XDP && part != backend.TC {
		return fmt.Errorf("a foreign program goes on xdp or tc, not on %v", part)
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	ns := k.byUID[uid]
	if ns == nil {
		return nil
	}
	if part == backend.TC {
		delete(k.foreignOnHost, ns.cookie)
		if attached && len(ns.interfaces) > 0 {
			k.foreignOnHost[ns.cookie] = true
		}
	}
	for _, iface := range ns.interfaces {
		switch h := iface.hook(part); {
		case !attached:
			h.detachAll((*link).foreign)
		case !slices.ContainsFunc(h.links, (*link).foreign):
			if part == backend.XDP {
				h.detachAll((*link).ours)
			}
			h.attach(k.foreign, Config{ClsBPF: k.config.ClsBPF}.modeOf(part))
		}
	}
	return nil
}
