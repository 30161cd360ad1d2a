package tc

import (
	"slices"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel/internal/hook"
	"github.com/podenroll/podenroll/backend/kernel/internal/hook/clsbpf"
	"github.com/podenroll/podenroll/backend/kernel/internal/hook/tcx"
	"github.com/podenroll/podenroll/backend/kernel/internal/programs"
)

// chain is what runs on a hook: first all TCX programs, and then the filters.
type chain struct {
	tcx     []tcx.Attachment
	filters []clsbpf.Attachment
}

func (c chain) countOurs() int {
	count := 0
	for _, a := range c.tcx {
		if a.Ours {
			count++
		}
	}
	for _, a := range c.filters {
		if a.Ours {
			count++
		}
	}
	return count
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
func (d *Driver) observe(c chain, want *programs.Program, entries ledgerEntries) hook.Observation {
	var ahead []backend.Program
	describe := func(ours programs.Found, mode Mode, asEnsured bool) hook.Observation {
		condition := backend.Outdated
		if want != nil && ours.Is(want) && c.countOurs() == 1 && mode == d.Mode && asEnsured {
			condition = backend.Current
		}
		return hook.Observation{
			Hook:      backend.Hook{Found: ours.Program, Mode: string(mode), Ahead: ahead},
			Condition: condition,
			Ours:      true,
		}
	}
	for _, a := range c.tcx {
		if a.Ours {
			return describe(a.Found, ModeTCX, entries.pinAlone())
		}
		ahead = append(ahead, a.Program)
	}
	for _, a := range c.filters {
		if a.Ours {
			return describe(a.Found, ModeClsBPF, entries.recordAlone() && d.ClsBPF.AsConfigured(a.Filter))
		}
		ahead = append(ahead, a.Program)
	}
	return hook.Observation{}
}
