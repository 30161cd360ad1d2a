package pins

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel/internal/point"
)

// folder is a pin folder on an ordinary file system, which serves for all but pins.
type folder struct {
	*testing.T
	root string
}

func newFolder(t *testing.T) folder { return folder{t, filepath.Join(t.TempDir(), "daemon")} }

const unloadedProgram = 13

var fakeNode = node{
	checkFS:    func(string) error { return nil },
	isUnloaded: func(id ebpf.ProgramID) bool { return id == unloadedProgram },
}

func (f folder) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f folder) open(current ...ebpf.ProgramID) *Store {
	f.Helper()
	s, err := open(f.root, current, fakeNode)
	f.must(err)
	f.Cleanup(s.Close)
	return s
}

func (f folder) mark(s *Store, uid string, cookie uint64) *Ledger {
	f.Helper()
	l := s.NewLedger(uid, cookie)
	f.must(l.Mark("/run/netns/" + uid))
	return l
}

func (f folder) read(s *Store, cookie uint64) *Ledger {
	f.Helper()
	l, err := s.ReadLedger(s.MarkerOf(cookie))
	f.must(err)
	return l
}

func (f folder) wantFiles(below string, want ...string) {
	f.Helper()
	files, err := os.ReadDir(filepath.Join(f.root, below))
	f.must(err)
	var got []string
	for _, file := range files {
		got = append(got, file.Name())
	}
	if !slices.Equal(got, want) {
		f.Fatalf("%q holds %q, want %q", below, got, want)
	}
}

// pinFunc stands in for a link or a map.
type pinFunc func(path string) error

func (pin pinFunc) Pin(path string) error { return pin(path) }

var (
	pinnable   = pinFunc(func(path string) error { return os.WriteFile(path, nil, 0o600) })
	unpinnable = pinFunc(func(string) error { return unix.EPERM })
	record     = Entry{Point: point.PeerIngress, Index: 2, Netlink: true}
)

func TestOneStoreAtATime(t *testing.T) {
	f := newFolder(t)
	first := f.open()
	if _, err := open(f.root, nil, fakeNode); !errors.Is(err, ErrLocked) {
		t.Fatalf("got %v, want ErrLocked", err)
	}
	first.Close()
	f.open()
}

func TestUnsuitableFolderIsLeftAlone(t *testing.T) {
	f := newFolder(t)
	_, openErr := Open(f.root, nil)
	_, mapsErr := PrepareMaps(f.root)
	for _, err := range []error{openErr, mapsErr} {
		if err == nil || err.Error() != "it is not on a bpffs" {
			t.Errorf("got %v", err)
		}
	}
	if existing, _ := CheckBPFFS(f.root + "/a.b/c"); existing != filepath.Dir(f.root) {
		t.Errorf("%q counts as existing", existing)
	}

	for _, makeVersion := range []func(string) error{makeRecord, func(path string) error { return os.Symlink("2", path) }} {
		f := newFolder(t)
		f.must(os.Mkdir(f.root, 0o700))
		f.must(makeVersion(f.root + "/version"))
		for range 2 { // the first must not keep the lock
			if _, err := open(f.root, nil, fakeNode); !errors.Is(err, ErrLayout) {
				t.Errorf("got %v, want ErrLayout", err)
			}
		}
		f.wantFiles("", "version")
	}
}

func TestMarkersOutliveTheStore(t *testing.T) {
	f := newFolder(t)
	s := f.open()
	l := f.mark(s, "b", 10)
	f.must(errors.Join(l.Record(record), l.Record(record), l.RecordControl(), l.Mark("/elsewhere")))
	f.mark(s, "b", 9)
	f.mark(s, "a", 11).Marker.NoteFoundAt("/moved")
	f.must(os.WriteFile(f.root+"/pods/file@12", nil, 0o600))
	f.must(os.Mkdir(f.root+"/pods/Another's", 0o700))
	f.wantFiles("pods/b@10", "control", "netns", "peer-tc-ingress-2-netlink")
	s.Close()

	s = f.open()
	if got := s.UIDs(); !slices.Equal(got, []string{"a", "b"}) {
		t.Errorf("the pods are %q", got)
	}
	if got := s.Markers("b"); len(got) != 2 || got[0].Cookie != 9 || got[1].Path() != "/run/netns/b" || s.MarkerOf(11).Path() != "/moved" {
		t.Errorf("got %+v and %+v", got, s.MarkerOf(11))
	}
	for _, l := range []*Ledger{l, f.read(s, 10)} {
		if !l.Marked() || !l.OnDisk() || !l.ControlDue() || !slices.Equal(l.Entries(), []Entry{record}) || !l.HasPart(backend.TC, "") || l.HasPart(backend.XDP, "") {
			t.Errorf("got %+v", l)
		}
	}
}

func TestEarlierProgramsAreOursUntilTheyAreUnloaded(t *testing.T) {
	f := newFolder(t)
	f.open(7).Close()
	f.must(os.Mkdir(f.root+"/programs/"+strconv.Itoa(unloadedProgram), 0o700))
	f.must(os.Mkdir(f.root+"/programs/theirs", 0o700))
	s := f.open(8)
	for id, want := range map[ebpf.ProgramID]bool{7: true, 8: true, 9: false, unloadedProgram: false} {
		if s.HasHeld(id) != want {
			t.Errorf("program %d: want %t", id, want)
		}
	}
	f.wantFiles("programs", "7", "8", "theirs")
}

func TestSandboxHasOneOwnerUntilItIsUnmarked(t *testing.T) {
	f := newFolder(t)
	s := f.open()
	first, kept := f.mark(s, "a", 1), f.mark(s, "a", 2)
	other := Entry{Point: point.XDP, Index: 2, Netlink: true}
	f.must(errors.Join(first.Record(record), first.Record(other), first.RecordControl()))
	second := s.NewLedger("b", 1)
	if err := second.Mark("/b"); !errors.Is(err, backend.ErrConflict) || second.Marked() {
		t.Fatalf("got %v, want ErrConflict", err)
	}

	f.must(errors.Join(first.Forget(record), first.Forget(record), first.ForgetControl()))
	if first.Has(record) || !first.Has(other) || first.ControlDue() {
		t.Errorf("got %+v", first)
	}
	if err := first.Unmark(); err == nil || s.MarkerOf(1) == nil {
		t.Fatalf("a marker with an entry was given up: %v", err)
	}
	f.must(errors.Join(first.Forget(other), first.Unmark(), second.Mark("/b")))
	if got := s.Markers("a"); len(got) != 1 || got[0] != kept.Marker {
		t.Errorf("got %+v", got)
	}
	f.must(kept.Unmark())
	if got := s.UIDs(); !slices.Equal(got, []string{"b"}) {
		t.Errorf("the pods are %q", got)
	}
	f.wantFiles("pods", "b@1")
}

func TestAMarkerThatCannotBeWrittenClaimsNoSandbox(t *testing.T) {
	f := newFolder(t)
	s := f.open()
	err := s.NewLedger(strings.Repeat("a", unix.NAME_MAX), 1).Mark("/a")
	if !errors.Is(err, unix.ENAMETOOLONG) || len(s.UIDs()) > 0 {
		t.Fatalf("got %v, and the pods %q", err, s.UIDs())
	}
	f.mark(s, "b", 1)
}

func TestWipedFolderIsMadeAndLockedAgain(t *testing.T) {
	f := newFolder(t)
	s := f.open(7)
	f.must(f.mark(s, "a", 1).Record(record))
	for _, wiped := range []string{f.root, f.root + "/pods"} {
		f.must(os.RemoveAll(wiped))
		l := f.read(s, 1)
		if !l.Marked() || l.OnDisk() || l.Has(record) {
			t.Fatalf("got %+v", l)
		}
		if l.Record(record) == nil || l.RecordControl() == nil || l.Has(record) || l.ControlDue() {
			t.Fatalf("the ledger claims what the folder lacks: %+v", l)
		}
		f.must(l.Mark("/a"))
		f.wantFiles("programs", "7")
		f.wantFiles("pods/a@1", "netns")
		if _, err := open(f.root, nil, fakeNode); !errors.Is(err, ErrLocked) || len(s.Markers("a")) != 1 {
			t.Fatalf("got %v and %d markers, want ErrLocked and 1", err, len(s.Markers("a")))
		}
	}
}

func TestOnlyWhatWasPinnedIsNoted(t *testing.T) {
	f := newFolder(t)
	s := f.open()
	l := f.mark(s, "a", 1)
	pin := Entry{Point: point.XDP, Index: 2}
	if l.PinLink(pin, unpinnable) == nil || l.Has(pin) || s.PinProgram(8, unpinnable) == nil || s.HasHeld(8) {
		t.Fatal("a failed pin is noted")
	}
	f.must(errors.Join(l.PinLink(pin, pinnable), s.PinProgram(8, pinnable)))
	if !l.Has(pin) || !s.HasHeld(8) {
		t.Fatal("a pin is not noted")
	}
	f.wantFiles("programs", "8")
	f.must(s.UnpinProgram(8))
	f.wantFiles("programs")

	// This file opens as no link. A link that could not be detached must keep its pin.
	if l.Forget(pin) == nil || !l.Has(pin) {
		t.Error("the link was unpinned without being detached")
	}
	f.wantFiles("pods/a@1", "netns", "xdp-2")
}

func TestSandboxIsLostUntilItIsFound(t *testing.T) {
	f := newFolder(t)
	m := f.mark(f.open(), "a", 1).Marker
	if m.Path() != "/run/netns/a" {
		t.Errorf("a new marker has the path %q", m.Path())
	}
	m.NoteLost()
	if !m.Lost() {
		t.Error("not lost")
	}
	f.must(os.Symlink("/left/by/a/kill", m.file("netns-new")))
	m.NoteFoundAt("/moved")
	if stored, _ := os.Readlink(m.file("netns")); m.Lost() || stored != "/moved" {
		t.Errorf("lost is %t, and the stored path %q", m.Lost(), stored)
	}
	f.wantFiles("pods/a@1", "netns")
}

func TestDestroyLeavesOthersFiles(t *testing.T) {
	f := newFolder(t)
	s := f.open(7)
	f.must(errors.Join(os.MkdirAll(f.root+"/maps/pods", 0o700), os.Mkdir(f.root+"/theirs", 0o700), s.Destroy()))
	f.wantFiles("", "theirs")
	f.must(errors.Join(os.Remove(f.root+"/theirs"), s.Destroy()))
	f.wantFiles("..")
}
