package drift

import (
	"testing"
	"time"
)

func TestOnlyALaterInspectionShowsThatAMissingPinIsUnwanted(t *testing.T) {
	seen, present := time.Now(), t.TempDir()
	missing := present + "/gone"
	for name, c := range map[string]struct {
		uid, pin string
		began    time.Time
		unwanted bool
	}{
		"a later inspection":          {"a", missing, seen.Add(time.Millisecond), true},
		"one that was under way":      {"a", missing, seen.Add(-time.Millisecond), false},
		"one that follows the repair": {"a", present, seen.Add(time.Millisecond), false},
		"one of another pod":          {"b", missing, seen.Add(time.Millisecond), false},
	} {
		var holdings Holdings
		held := heldLink{loss: &lostPin{path: c.pin, seenAt: seen}}
		holdings.setLosses("a", []*lostPin{held.loss})
		holdings.FoundInOrder(c.uid, c.began)
		if held.isUnwanted() != c.unwanted {
			t.Errorf("after %s the link is unwanted: %t, want %t", name, held.isUnwanted(), c.unwanted)
		}
	}
}
