package fake

import (
	"slices"

	"github.com/podenroll/podenroll/backend"
)

// Truth tells what the kernel holds for the pod, from the hooks and the map
// themselves. The error is always nil.
func (k *Kernel) Truth(uid string) (backend.Truth, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	truth := k.sandboxTruth(k.byUID[uid])
	markers, notes := k.markers[uid], k.notes[uid]
	for _, m := range markers {
		truth.Stale = truth.Stale || !k.exists(m)
	}
	for i := range notes {
		truth.Stale = truth.Stale || k.byCookie.get(notes[i].Cookie) == nil
	}
	truth.Clean = len(markers)+len(notes) == 0 && !truth.Control && truth.XDP.Covered+truth.TC.Covered == 0
	return truth, nil
}

// TruthAside describes a sandbox that was set aside. The error is always nil.
func (k *Kernel) TruthAside(_ string, cookie uint64) (backend.Truth, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.sandboxTruth(k.byCookie.get(cookie)), nil
}

// sandboxTruth takes nil for a sandbox that is gone.
func (k *Kernel) sandboxTruth(ns *namespace) backend.Truth {
	var truth backend.Truth
	if ns != nil {
		truth = backend.Truth{
			Running:    true,
			Interfaces: len(ns.interfaces),
			Control:    k.control[ns.cookie],
			XDP:        k.hookTruth(ns, backend.XDP),
			TC:         k.hookTruth(ns, backend.TC),
		}
	}
	truth.ControlOpaque, truth.XDP.Unused, truth.TC.Unused = k.opaque, k.unused == backend.XDP, k.unused == backend.TC
	return truth
}

func (k *Kernel) hookTruth(ns *namespace, part backend.Part) backend.HookTruth {
	var truth backend.HookTruth
	var first *program
	uniform := true
	for _, iface := range ns.interfaces {
		var found *program
		ours := 0
		for _, l := range iface.hook(part).links {
			if l.foreign() {
				truth.Foreign++
				continue
			}
			found = l.program
			ours++
		}
		if first == nil {
			first = found
		}
		uniform = uniform && ours == 1 && found == first
		if ours > 0 {
			truth.Covered++
		}
		if ours == 1 && found == k.latest.of(part) {
			truth.Current++
		}
	}
	if uniform && first != nil {
		truth.Program = first.Name
	}
	return truth
}

// Probe reports whether a packet on each of the pod's interfaces would meet the
// last started daemon's XDP and TC programs. The error is always nil.
func (k *Kernel) Probe(uid string) (bool, error) {
	return k.meets(uid, backend.XDP) && k.meets(uid, backend.TC), nil
}

// ProbePart is [Kernel.Probe] for only XDP, or only TC. The error is always nil.
func (k *Kernel) ProbePart(uid string, part backend.Part) (bool, error) {
	return k.meets(uid, part), nil
}

func (k *Kernel) meets(uid string, part backend.Part) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	ns := k.byUID[uid]
	if ns == nil || len(ns.interfaces) == 0 {
		return false
	}
	bypassed := slices.ContainsFunc(ns.interfaces, func(i *netInterface) bool { return i.hook(part).bypass != "" })
	return k.unused == part || !bypassed && k.hookTruth(ns, part).Current == len(ns.interfaces)
}

// Sandbox returns the pod's sandbox, or zero if it has none. The error is always nil.
func (k *Kernel) Sandbox(uid string) (backend.Sandbox, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if ns := k.byUID[uid]; ns != nil {
		return ns.sandbox(), nil
	}
	return backend.Sandbox{}, nil
}
