package tape

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/podenroll/podenroll/backend"
)

// A pod's flags and times are stored by name. In memory they are sets of bits, so that a
// snapshot of a pod costs no allocation.

type named[T any] struct {
	name  string
	field *T
}

// flags has the stored name of each flag. A name stays here when the machine stops
// using it, so that the files which have it still open.
func (t *Tracked) flags() [26]named[bool] {
	return [...]named[bool]{
		{"reported", &t.EverListed}, {"deleted", &t.Deleted}, {"orphan", &t.Orphan},
		{"enrolled", &t.HeldByRuntime}, {"paused", &t.Paused},
		{"markersKnown", &t.MarkersKnown}, {"sighted", &t.unused},
		{"inspected", &t.Inspected}, {"lost", &t.Lost}, {"enforced", &t.Enforced}, {"broken", &t.Faulty},
		{"witnessed", &t.Witnessed}, {"owned", &t.Owned}, {"suspected", &t.Suspected},
		{"gone", &t.ObjectGone}, {"maybeSet", &t.MaybeSet}, {"maybeCleared", &t.MaybeCleared},
		{"turn", &t.HoldsWriterSlot}, {"blocksReadiness", &t.BlocksReadiness}, {"objectless", &t.Objectless},
		{"recalled", &t.Recalled}, {"pruned", &t.Pruned}, {"hinted", &t.Hinted},
		{"controlChanged", &t.builtInChanged[backend.Control]},
		{"xdpChanged", &t.builtInChanged[backend.XDP]},
		{"tcChanged", &t.builtInChanged[backend.TC]},
	}
}

const timeCount = 11

// times is the same for the times.
func (t *Tracked) times() [timeCount]named[time.Time] {
	return [...]named[time.Time]{
		{"since", &t.Since}, {"began", &t.Began}, {"seen", &t.FirstSeen},
		{"due", &t.DueAt}, {"steady", &t.SteadySince}, {"checkBy", &t.CheckBy},
		{"blind", &t.UninspectableSince}, {"withdraw", &t.WithdrawAt}, {"writeAfter", &t.WriteAfter},
		{"failing", &t.FailingSince}, {"lost", &t.LostSince},
	}
}

var flagNames, timeNames = func() (flags, times []string) {
	var t Tracked
	for _, flag := range t.flags() {
		flags = append(flags, flag.name)
	}
	for _, at := range t.times() {
		times = append(times, at.name)
	}
	return flags, times
}()

// flagSet has a bit for each of flagNames. It is stored as a sorted list of names.
type flagSet uint64

func (t *Tracked) storeFlags() (set flagSet) {
	for i, flag := range t.flags() {
		set |= flagSet(bit(*flag.field, i))
	}
	return set
}

func (t *Tracked) loadFlags(set flagSet) {
	for i, flag := range t.flags() {
		*flag.field = set&(1<<i) != 0
	}
}

func (s flagSet) MarshalJSON() ([]byte, error) {
	var names []string
	for i, name := range flagNames {
		if s&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return json.Marshal(names)
}

func (s *flagSet) UnmarshalJSON(data []byte) error {
	var names []string
	if err := json.Unmarshal(data, &names); err != nil {
		return err
	}
	for _, name := range names {
		i := slices.Index(flagNames, name)
		if i < 0 {
			return fmt.Errorf("unknown flag %q", name)
		}
		*s |= 1 << i
	}
	return nil
}

// timeSet has a bit and a place for each of timeNames. It is stored as a mapping.
type timeSet struct {
	set uint64
	at  [timeCount]Offset
}

func (t *Tracked) storeTimes(start time.Time) (s timeSet) {
	for i, at := range t.times() {
		if !at.field.IsZero() {
			s.set |= 1 << i
			s.at[i] = Since(start, *at.field)
		}
	}
	return s
}

func (t *Tracked) loadTimes(s *timeSet, start time.Time) {
	for i, at := range t.times() {
		if s.set&(1<<i) != 0 {
			*at.field = s.at[i].From(start)
		}
	}
}

func (s timeSet) MarshalJSON() ([]byte, error) {
	times := map[string]Offset{}
	for i, name := range timeNames {
		if s.set&(1<<i) != 0 {
			times[name] = s.at[i]
		}
	}
	return json.Marshal(times)
}

func (s *timeSet) UnmarshalJSON(data []byte) error {
	var times map[string]Offset
	if err := json.Unmarshal(data, &times); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(times)) {
		i := slices.Index(timeNames, name)
		if i < 0 {
			return fmt.Errorf("unknown time %q", name)
		}
		s.set |= 1 << i
		s.at[i] = times[name]
	}
	return nil
}
