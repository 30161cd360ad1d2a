package tc

import (
	"testing"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel/internal/hook"
	"github.com/podenroll/podenroll/backend/kernel/internal/hook/clsbpf"
	"github.com/podenroll/podenroll/backend/kernel/internal/hook/tcx"
	"github.com/podenroll/podenroll/backend/kernel/internal/programs"
	"github.com/podenroll/podenroll/backend/kernel/internal/rtnl"
)

const wanted, older, foreign = 1, 2, 3

func found(id uint32) programs.Found {
	return programs.Found{Program: backend.Program{ID: id}, Ours: id != foreign}
}

func links(ids ...uint32) (list []tcx.Attachment) {
	for _, id := range ids {
		list = append(list, tcx.Attachment{Found: found(id)})
	}
	return list
}

func filters(priority uint16, ids ...uint32) (list []clsbpf.Attachment) {
	for _, id := range ids {
		f := rtnl.Filter{Priority: priority, Protocol: rtnl.AllProtocols, DirectAction: true}
		list = append(list, clsbpf.Attachment{Found: found(id), Filter: f})
	}
	return list
}

func TestObserve(t *testing.T) {
	pin, record, both := ledgerEntries{pin: true}, ledgerEntries{record: true}, ledgerEntries{pin: true, record: true}
	for name, c := range map[string]struct {
		mode    Mode
		chain   chain
		entries ledgerEntries
		want    backend.Condition
	}{
		"link":                  {ModeTCX, chain{tcx: links(foreign, wanted, foreign)}, pin, backend.Current},
		"filter":                {ModeClsBPF, chain{tcx: links(foreign), filters: filters(1, wanted, foreign)}, record, backend.Current},
		"a pin is no proof":     {ModeTCX, chain{tcx: links(foreign), filters: filters(1, foreign)}, pin, backend.Missing},
		"older program":         {ModeTCX, chain{tcx: links(older)}, pin, backend.Outdated},
		"a second link":         {ModeTCX, chain{tcx: links(wanted, older)}, pin, backend.Outdated},
		"a second filter":       {ModeClsBPF, chain{filters: filters(1, wanted, older)}, record, backend.Outdated},
		"link without a pin":    {ModeTCX, chain{tcx: links(wanted)}, ledgerEntries{}, backend.Outdated},
		"filter without record": {ModeClsBPF, chain{filters: filters(1, wanted)}, ledgerEntries{}, backend.Outdated},
		"record left over":      {ModeTCX, chain{tcx: links(wanted)}, both, backend.Outdated},
		"pin left over":         {ModeClsBPF, chain{filters: filters(1, wanted)}, both, backend.Outdated},
		"link for a filter":     {ModeClsBPF, chain{tcx: links(wanted)}, pin, backend.Outdated},
		"filter for a link":     {ModeTCX, chain{filters: filters(1, wanted)}, record, backend.Outdated},
		"other priority":        {ModeClsBPF, chain{filters: filters(2, wanted)}, record, backend.Outdated},
	} {
		d := Driver{Mode: c.mode, ClsBPF: clsbpf.Mechanism{Priority: 1}}
		if got := d.observe(c.chain, hook.Hook{Want: &programs.Program{ID: wanted}}, c.entries); got.Condition != c.want || got.Ours != (c.want != backend.Missing) {
			t.Errorf("%s: got %+v, want %v", name, got, c.want)
		}
	}
}

func TestAllTCXProgramsAreAheadOfAFilter(t *testing.T) {
	d := Driver{Mode: ModeTCX}
	got := d.observe(chain{tcx: links(foreign), filters: filters(1, foreign, older, foreign)}, hook.Hook{}, ledgerEntries{})
	if len(got.Ahead) != 2 || got.Found.ID != older || got.Mode != "cls_bpf" || got.Condition != backend.Outdated {
		t.Errorf("got %+v", got)
	}
}
