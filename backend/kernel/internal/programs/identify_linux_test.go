package programs

import (
	"testing"

	"github.com/cilium/ebpf"

	"github.com/podenroll/podenroll/backend"
)

func TestNameMayBeCutAtFifteenBytes(t *testing.T) {
	for _, c := range []struct {
		a, b string
		same bool
	}{
		{"authz", "authz", true},
		{"authz", "authz2", false},
		{"a_very_long_nam", "a_very_long_name", true},
		{"a_very_long_na", "a_very_long_name", false},
		{"a_very_long_name", "a_very_long_name2", false},
		{"a_very_long_nam", "another_long_name", false},
	} {
		if sameName(c.a, c.b) != c.same || sameName(c.b, c.a) != c.same {
			t.Errorf("%q and %q: want %t", c.a, c.b, c.same)
		}
	}
}

func TestIdentify(t *testing.T) {
	const current, earlier, listed, listedButTheirs, foreign, hidden = 1, 2, 3, 4, 5, 6
	names := map[ebpf.ProgramID]string{current: "new", earlier: "old", listed: "legacy", listedButTheirs: "legacy", foreign: "cni", hidden: "older"}
	claims := map[ebpf.ProgramID]claim{listedButTheirs: claimedByOthers, hidden: claimedByUs}
	i := Identifier{
		Current:    []*Program{{ID: current, Name: "new"}},
		HeldBefore: func(id ebpf.ProgramID) bool { return id == earlier },
		TakeOver:   []string{"legacy"},
	}
	// With all facts in the caches, the kernel is not asked.
	for id, name := range names {
		i.names.put(id, name)
		i.claims.put(id, claims[id])
	}
	for id, ours := range map[ebpf.ProgramID]bool{current: true, earlier: true, listed: true, listedButTheirs: false, foreign: false, hidden: true} {
		want := Found{Program: backend.Program{ID: uint32(id), Name: names[id]}, Ours: ours}
		if got, err := i.Identify(id); got != want || err != nil || got.Is(i.Current[0]) != (id == current) {
			t.Errorf("got %+v and %v, want %+v", got, err, want)
		}
	}
}

func TestCacheIsBounded(t *testing.T) {
	var cache factCache[claim]
	for id := range ebpf.ProgramID(2 * cacheLimit) {
		cache.put(id, claimedByUs)
		if len(cache.facts) > cacheLimit || cache.facts[id] != claimedByUs {
			t.Fatalf("%d facts, and the newest is %d", len(cache.facts), cache.facts[id])
		}
	}
}
