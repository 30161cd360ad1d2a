package tc

import (
	"slices"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel/internal/hook"
	"github.com/podenroll/podenroll/backend/kernel/internal/hook/clsbpf"
	"github.com/podenroll/podenroll/backend/kernel/internal/hook/tcx"
	"github.com/podenroll/podenroll/backend/kernel/internal/programs"
	"github.com/podenroll/podenroll/backend/kernel/internal/rtnl"
)

// chain is what runs on a hook: first the programs on a netkit's own hook, if it has
// one, then all TCX programs, and then the filters.
type chain struct {
	netkit, tcx []tcx.Attachment
	filters     []clsbpf.Attachment
}

// member is one program or filter of a chain.
type member struct {
	programs.Found
	mode   Mode
	filter rtnl.Filter // with ModeClsBPF
}

// members returns the chain in the order in which it runs.
func (c chain) members() []member {
	all := make([]member, 0, len(c.netkit)+len(c.tcx)+len(c.filters))
	for _, a := range c.netkit {
		all = append(all, member{Found: a.Found, mode: ModeNetkit})
	}
	for _, a := range c.tcx {
		all = append(all, member{Found: a.Found, mode: ModeTCX})
	}
	for _, a := range c.filters {
		all = append(all, member{Found: a.Found, mode: ModeClsBPF, filter: a.Filter})
	}
	return all
}

func isOurs(m member) bool { return m.Ours }

func (c chain) hasOurs() bool { return slices.ContainsFunc(c.members(), isOurs) }

func (c chain) hasOursOtherThan(want *programs.Program) bool {
	return slices.ContainsFunc(c.members(), func(m member) bool { return m.Ours && !m.Is(want) })
}

func (c chain) hasOurFilter() bool {
	return slices.ContainsFunc(c.filters, func(a clsbpf.Attachment) bool { return a.Ours })
}

// ledgerEntries tells which entries the ledger has for a hook.
type ledgerEntries struct{ pin, record bool }

func (e ledgerEntries) pinAlone() bool    { return e.pin && !e.record }
func (e ledgerEntries) recordAlone() bool { return e.record && !e.pin }

// observe reports on the first program of ours in the chain. That is Current if it
// is the wanted one, the only one of ours, and attached and noted as Ensure would
// leave it.
func (d *Driver) observe(c chain, h hook.Hook, entries ledgerEntries) hook.Observation {
	all := c.members()
	first := slices.IndexFunc(all, isOurs)
	if first < 0 {
		return hook.Observation{}
	}
	ours, behind := all[first], all[first+1:]
	seen := hook.Observation{Hook: backend.Hook{Found: ours.Program, Mode: string(ours.mode)}, Condition: backend.Outdated, Ours: true}
	noteAhead(&seen, all[:first])
	if h.Want == nil || !ours.Is(h.Want) || slices.ContainsFunc(behind, isOurs) {
		return seen
	}
	asEnsured := ours.mode == d.modeOf(h) && d.asEnsured(h, ours, entries)
	isMisplaced := func(m member) bool {
		return h.RunsAfter(m.Found) && m.mode == ours.mode && m.filter.Priority == ours.filter.Priority
	}
	// An observer asks what runs, and not who has attached it, or how.
	if (asEnsured || d.Observer) && !slices.ContainsFunc(behind, isMisplaced) {
		seen.Condition = backend.Current
	}
	if h.Want.EndsChain {
		for _, m := range behind {
			seen.Skipped = append(seen.Skipped, m.Program)
		}
	}
	return seen
}

// noteAhead notes those of the members that are someone else's as running before ours.
func noteAhead(seen *hook.Observation, members []member) {
	for _, m := range members {
		if m.Ours || m.Sibling {
			continue
		}
		seen.Ahead = append(seen.Ahead, m.Program)
		if m.filter.Redirects {
			seen.Redirector = m.filter.Kind
		}
	}
}

func (d *Driver) asEnsured(h hook.Hook, ours member, entries ledgerEntries) bool {
	if ours.mode == ModeClsBPF {
		return entries.recordAlone() && d.ClsBPF.For(h.Part).AsConfigured(ours.filter)
	}
	return entries.pinAlone()
}
