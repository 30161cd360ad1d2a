package clsbpf

import (
	"slices"
	"strings"
	"testing"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel/internal/programs"
	"github.com/podenroll/podenroll/backend/kernel/internal/rtnl"
)

const (
	wanted, older, foreign = 1, 2, 3
	onlyIPv4               = 0x0008
)

var mechanism = Mechanism{Priority: 5, Name: "ours", Handle: 100}

// filter returns an attachment as configured, but for the edits.
func filter(program uint32, edits ...func(*rtnl.Filter)) Attachment {
	f := rtnl.Filter{Kind: "bpf", Priority: 5, Protocol: rtnl.AllProtocols, Handle: 100, Program: program, Name: "ours", DirectAction: true}
	for _, edit := range edits {
		edit(&f)
	}
	return Attachment{Found: programs.Found{Program: backend.Program{ID: program, Name: "prog"}, Ours: program != foreign}, Filter: f}
}

func priority(p uint16) func(*rtnl.Filter) { return func(f *rtnl.Filter) { f.Priority = p } }
func handle(h uint32) func(*rtnl.Filter)   { return func(f *rtnl.Filter) { f.Handle = h } }
func singleProtocol(f *rtnl.Filter)        { f.Protocol = onlyIPv4 }
func renamed(f *rtnl.Filter)               { f.Name = "legacy" }
func withActions(f *rtnl.Filter)           { f.DirectAction = false }
func u32(f *rtnl.Filter)                   { f.Kind = "u32" }

func TestPlan(t *testing.T) {
	type list = []Attachment
	at := mechanism.filterAt
	elsewhere := filter(older, priority(6), handle(101))
	narrow := filter(older, singleProtocol, handle(1))
	for name, c := range map[string]struct {
		list list
		want plan
	}{
		"empty hook":      {nil, plan{action: add, filter: at(5, 100)}},
		"all is well":     {list{filter(wanted), elsewhere}, plan{action: keep, filter: filter(wanted).Filter, rest: list{elsewhere}}},
		"upgrade":         {list{filter(older, handle(7)), elsewhere}, plan{action: replace, filter: at(5, 7), rest: list{elsewhere}}},
		"another name":    {list{filter(wanted, renamed)}, plan{action: replace, filter: at(5, 100)}},
		"not direct":      {list{filter(wanted, withActions)}, plan{action: replace, filter: at(5, 100)}},
		"other priority":  {list{filter(wanted, priority(6))}, plan{action: add, filter: at(5, 100), rest: list{filter(wanted, priority(6))}}},
		"handle is taken": {list{filter(foreign), elsewhere}, plan{action: add, filter: at(5, 101), rest: list{filter(foreign), elsewhere}}},
		"single protocol": {
			list{narrow, elsewhere},
			plan{action: add, filter: at(5, 100), inTheWay: []rtnl.Filter{narrow.Filter}, spare: at(7, 100), rest: list{elsewhere}},
		},
	} {
		got, err := mechanism.plan(c.list, &programs.Program{ID: wanted})
		if err != nil || got.action != c.want.action || got.filter != c.want.filter || got.spare != c.want.spare ||
			!slices.Equal(got.inTheWay, c.want.inTheWay) || !slices.Equal(got.rest, c.want.rest) {
			t.Errorf("%s: got %+v and %v\nwant %+v", name, got, err, c.want)
		}
	}
}

func TestPriorityThatCannotBeShared(t *testing.T) {
	for kind, taken := range map[string]Attachment{"u32": filter(foreign, u32), "bpf": filter(foreign, singleProtocol)} {
		_, err := mechanism.plan([]Attachment{taken}, &programs.Program{ID: wanted})
		if want := `priority 5 is taken by the ` + kind + ` filter "prog"`; err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestSparePriorityIsNeverZero(t *testing.T) {
	last := Mechanism{Priority: 0xffff}
	if got := last.freePriority([]Attachment{filter(older, priority(0xffff))}); got != 1 {
		t.Errorf("got %d, want 1", got)
	}
}
