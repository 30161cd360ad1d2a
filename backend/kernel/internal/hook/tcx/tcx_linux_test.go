package tcx

import (
	"testing"

	"github.com/cilium/ebpf/link"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel/internal/programs"
)

func TestLinkToReuse(t *testing.T) {
	want := &programs.Program{ID: 9}
	running := func(program uint32, ours bool, id link.ID) Attachment {
		return Attachment{Found: programs.Found{Program: backend.Program{ID: program}, Ours: ours}, Link: id}
	}
	foreign, older, hijacked, wanted := running(1, false, 10), running(2, true, 20), running(3, false, 30), running(9, true, 40)
	for name, c := range map[string]struct {
		list         []Attachment
		pinned, want link.ID
	}{
		"the one that runs it":     {[]Attachment{foreign, older, hijacked, wanted}, 30, 40},
		"then the pinned one":      {[]Attachment{foreign, older, hijacked}, 30, 30},
		"then any of ours":         {[]Attachment{foreign, older}, 30, 20},
		"never a foreign one":      {[]Attachment{foreign}, 30, 0},
		"nor one that has no link": {[]Attachment{running(2, true, 0), running(1, false, 0)}, 0, 0},
	} {
		if got, ok := linkToReuse(c.list, want, c.pinned); got != c.want || ok != (c.want != 0) {
			t.Errorf("%s: got %d, %t, want %d", name, got, ok, c.want)
		}
	}
}
