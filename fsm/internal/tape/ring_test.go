package tape

import (
	"fmt"
	"net/netip"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
)

// eachField calls visit once for each field below value, while that field alone is set.
func eachField(value reflect.Value, path string, visit func(path string)) {
	switch sample := value.Addr().Interface().(type) {
	case *netip.Addr:
		for _, ip := range []string{"10.0.0.1", "::ffff:10.0.0.1", "fe80::1%eth0"} {
			*sample = netip.MustParseAddr(ip)
			visit(path)
		}
	case *timeSet:
		for i := range sample.at {
			*sample = timeSet{set: 1 << i}
			sample.at[i] = -7
			visit(path)
		}
	default:
		eachFieldByKind(value, path, visit)
	}
	value.SetZero()
}

func eachFieldByKind(value reflect.Value, path string, visit func(path string)) {
	switch kind := value.Kind(); {
	case kind == reflect.Struct:
		for i := range value.NumField() {
			// A start is not packed.
			if name := path + "." + value.Type().Field(i).Name; name != ".Core" && name != ".Explained" {
				eachField(value.Field(i), name, visit)
			}
		}
		return
	case kind == reflect.Pointer:
		value.Set(reflect.New(value.Type().Elem()))
		eachField(value.Elem(), path, visit)
		return
	case kind == reflect.Slice:
		value.Set(reflect.MakeSlice(value.Type(), 2, 2))
		eachField(value.Index(1), path, visit)
		return
	case kind == reflect.String:
		value.SetString(path)
	case kind == reflect.Bool:
		value.SetBool(true)
	case value.CanInt():
		value.SetInt(-200)
	case value.CanUint():
		value.SetUint(200)
	default:
		value.SetFloat(0.25)
	}
	visit(path)
}

func TestEveryFieldSurvivesPacking(t *testing.T) {
	var e Entry
	var p packer
	fields := 0
	eachField(reflect.ValueOf(&e).Elem(), "", func(path string) {
		fields++
		p.add(&e, nil)
		if got := unpack(nil, p.blocks()); !reflect.DeepEqual(got[len(got)-1], e) {
			t.Errorf("%s is lost: name it in coder_entry.go", path)
		}
	})
	if fields < 100 {
		t.Errorf("only %d fields were tried", fields)
	}
}

func TestARoutinePacksAsTheEntryThatItStandsFor(t *testing.T) {
	r := Routine{Facts: Facts{UID: "a"}}
	var short, long packer
	check := func(path string) {
		e := Entry{Do: Next, UID: r.Facts.UID, At: r.At, Call: r.Call, Op: r.Op, Facts: []Facts{r.Facts}, Report: r.Report, Cookie: r.Cookie, Version: r.Version, Seen: r.Seen}
		if r.IsResult {
			e.Do, e.UID = Result, ""
		}
		short.addRoutine(&r)
		long.add(&e, nil)
		got, want := unpack(nil, short.blocks()), unpack(nil, long.blocks())
		if !reflect.DeepEqual(got, want) {
			t.Fatalf("with %s, got %+v, want %+v", path, got[len(got)-1], want[len(want)-1])
		}
	}
	for i, field := range reflect.VisibleFields(reflect.TypeFor[Routine]()) {
		if field.Name != "Bookmark" {
			eachField(reflect.ValueOf(&r).Elem().Field(i), field.Name, check)
			r.Facts.UID = "a"
		}
	}
}

func TestABookmarkLastsForOneSegment(t *testing.T) {
	ring := NewRing(6, emptySnapshot(0))
	var bookmarks [2]Bookmark
	var want []string
	for _, pod := range []int{0, 1, 0, 1, 1} {
		if ring.NeedsSnapshot(0) {
			ring.Rotate(emptySnapshot(0))
		}
		want = append(want, fmt.Sprint("pod", pod))
		ring.AppendRoutine(&Routine{Facts: Facts{UID: want[len(want)-1]}, Bookmark: &bookmarks[pod]})
	}
	var got []string
	_, inputs := ring.All().Entries()
	for _, e := range inputs {
		got = append(got, e.UID)
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

// feed appends inputs that are numbered by Call, as a machine with so many pods would.
func feed(ring *Ring, pods, inputs int) (snapshots int) {
	for range inputs {
		if ring.NeedsSnapshot(pods) {
			ring.Rotate(emptySnapshot(ring.Count()))
			snapshots++
		}
		ring.Append(&Entry{Do: Next, Call: ring.Count(), Facts: []Facts{{UID: "a"}}}, nil)
	}
	return snapshots
}

func emptySnapshot(call uint64) *Snapshot {
	return NewSnapshot(&Entry{Do: Start, Call: call}, 0, func(func(uint64, *Entry)) {})
}

func TestTheRingDropsItsOlderHalf(t *testing.T) {
	ring := NewRing(4, emptySnapshot(0))
	feed(ring, 0, 5)
	snapshot, inputs := ring.All().Entries()
	var got []string
	for _, e := range append(snapshot, inputs...) {
		got = append(got, fmt.Sprintf("%s %d %d", e.Do, e.Call, len(e.Facts)))
	}
	if want := "start 2 0, next 2 1, next 3 0, next 4 0"; strings.Join(got, ", ") != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestManyPodsMakeSnapshotsRare(t *testing.T) {
	few, many := feed(NewRing(100, emptySnapshot(0)), 1, 100_000), feed(NewRing(100, emptySnapshot(0)), 1000, 100_000)
	if few != 1999 || many != 99_999/(1000*inputsPerPod) {
		t.Errorf("%d snapshots of one pod, and %d of 1,000", few, many)
	}
}

func TestAfterReturnsEachInputOnceOrSaysThatItIsGone(t *testing.T) {
	ring := NewRing(20_000, emptySnapshot(0))
	for _, burst := range []int{0, 1, 7000, 1, 9999, 3, 10_000} {
		before := ring.Count()
		feed(ring, 0, burst)
		packed, ok := ring.After(before)
		_, inputs := packed.Entries()
		if !ok || len(inputs) != burst || burst > 0 && (inputs[0].Call != before || inputs[burst-1].Call != ring.Count()-1) {
			t.Errorf("after %d: %d of %d inputs, ok %t", before, len(inputs), burst, ok)
		}
	}
	if _, ok := ring.After(1); ok {
		t.Error("the second input should be gone")
	}
}

func liveBytes() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestLastNeverHoldsTheWholeExcess(t *testing.T) {
	const inputs, size = 100_000, 10
	ring := NewRing(size, emptySnapshot(0))
	feed(ring, inputs, inputs)
	before, excess := liveBytes(), uint64(0)
	last := ring.All().Last(size, func(e *Entry) {
		if e.Call != excess {
			t.Fatalf("input %d comes in place of %d", e.Call, excess)
		}
		excess++
		if excess != inputs-size {
			return
		}
		if held := liveBytes() - before; held > 4<<20 {
			t.Errorf("%d bytes are held", held)
		}
	})
	if excess != inputs-size || len(last) != size || last[0].Call != excess {
		t.Errorf("%d inputs are excess, and %d are left", excess, len(last))
	}
}

func TestLastKeepsAnInputThatIsTooLongToFit(t *testing.T) {
	ring := NewRing(2, emptySnapshot(0))
	feed(ring, 1, 1)
	ring.Append(&Entry{Do: Why, Why: strings.Repeat("x", maxErrorText)}, nil)
	if last := ring.All().Last(2, func(*Entry) {}); len(last) != 1 || last[0].Do != Why {
		t.Errorf("got %+v", last)
	}
}
