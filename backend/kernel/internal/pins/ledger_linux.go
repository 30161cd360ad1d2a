package pins

import (
	"errors"
	"slices"

	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel/internal/bpflink"
	"github.com/podenroll/podenroll/backend/kernel/internal/failure"
	"github.com/podenroll/podenroll/backend/kernel/internal/fsread"
	"github.com/podenroll/podenroll/backend/kernel/internal/point"
)

// Ledger is what one marker's folder holds, with the sandbox's named parts. Others can
// remove pins, so every inspection reads it anew. Its changes go to the folder first.
type Ledger struct {
	// Marker is whose ledger it is.
	Marker *Marker

	store *Store
	// indexed tells that the store knows the marker, and onDisk that its folder
	// exists. Only the first holds after a wipe.
	indexed, onDisk bool
	controlDue      bool
	entries         []Entry
	// linkIDs has those of the pinned links that have been asked for.
	linkIDs map[Entry]link.ID
}

// NewLedger returns the ledger of a sandbox that is not marked yet.
func (s *Store) NewLedger(uid string, cookie uint64) *Ledger {
	return &Ledger{Marker: s.newMarker(uid, cookie), store: s}
}

// ReadLedger reads the folder of one of the store's markers.
func (s *Store) ReadLedger(m *Marker) (*Ledger, error) {
	l := &Ledger{Marker: m, store: s, indexed: true}
	if err := l.readNamed(); err != nil {
		return nil, err
	}
	files, err := listFolder(m.dir)
	if errors.Is(err, unix.ENOENT) {
		return l, nil
	}
	if err != nil {
		return nil, failure.During("read the pod's marker", err)
	}
	l.onDisk = true
	for _, file := range files {
		if file.Name == controlName {
			l.controlDue = true
		} else if e, ok := parseBuiltInEntry(file.Name); ok {
			l.entries = append(l.entries, e)
		}
	}
	return l, nil
}

func listFolder(path string) ([]fsread.Entry, error) {
	dir, err := fsread.OpenDir(path)
	if err != nil {
		return nil, err
	}
	defer unix.Close(dir)
	return fsread.Entries(dir)
}

// Marked reports whether the store counts the sandbox as the pod's.
func (l *Ledger) Marked() bool { return l.indexed }

// OnDisk reports whether the marker's folder exists, so that the next daemon
// would know of it too.
func (l *Ledger) OnDisk() bool { return l.onDisk }

// Mark writes the marker, unless it is on disk. It comes before any change to the
// sandbox, which is at path.
func (l *Ledger) Mark(path string) error {
	if l.onDisk {
		return nil
	}
	if err := l.store.writeMarker(l.Marker, path); err != nil {
		return err
	}
	l.indexed = true
	l.onDisk = true
	return nil
}

// Unmark removes a marker that holds nothing.
func (l *Ledger) Unmark() error {
	if err := l.store.removeMarker(l.Marker); err != nil {
		return err
	}
	l.indexed = false
	l.onDisk = false
	return nil
}

// Entries returns the attachments that are noted, until the next change.
func (l *Ledger) Entries() []Entry { return l.entries }

// Folders returns those that have the sandbox's pins and records.
func (l *Ledger) Folders() (folders []string) {
	if l.onDisk {
		folders = append(folders, l.Marker.dir)
	}
	if l.HasNamed() {
		folders = append(folders, l.Marker.partsDir)
	}
	if slices.ContainsFunc(l.entries, func(e Entry) bool { return e.Point == point.Cgroup }) {
		folders = append(folders, l.store.cgroupLinksOf(l.Marker.UID))
	}
	return folders
}

// Has reports whether e is noted.
func (l *Ledger) Has(e Entry) bool { return slices.Contains(l.entries, e) }

// HasHook reports whether any attachment of a part on a point of an interface is noted.
func (l *Ledger) HasHook(part string, p point.Point, index int) bool {
	return slices.ContainsFunc(l.entries, func(e Entry) bool { return e.Part == part && e.Point == p && e.Index == index })
}

// HasPart reports whether any attachment is noted that is [Entry.Of] the kind and part.
func (l *Ledger) HasPart(kind backend.Part, part string) bool {
	return slices.ContainsFunc(l.entries, func(e Entry) bool { return e.Of(kind, part) })
}

// HasNamed reports whether a named part has an entry.
func (l *Ledger) HasNamed() bool {
	return slices.ContainsFunc(l.entries, func(e Entry) bool { return e.Part != "" })
}

// Record notes a netlink attachment, unless it is noted.
func (l *Ledger) Record(e Entry) error {
	if l.Has(e) {
		return nil
	}
	if err := l.create(e, makeRecord); err != nil {
		return err
	}
	l.entries = append(l.entries, e)
	return nil
}

// OpenLink opens the link that is pinned as e, if any.
func (l *Ledger) OpenLink(e Entry) (bpflink.Link, error) {
	if !l.Has(e) {
		return bpflink.Link{}, nil
	}
	return bpflink.OpenPinned(l.PathOf(e))
}

// PinLink pins a link as e, in place of any other.
func (l *Ledger) PinLink(e Entry, attached Pinnable) error {
	old, err := l.OpenLink(e)
	if err != nil {
		return err
	}
	defer old.Close()
	if old.Attached() {
		return l.replaceLink(e, old, attached)
	}
	if err := l.Forget(e); err != nil {
		return err
	}
	if err := l.create(e, attached.Pin); err != nil {
		return failure.During("pin the link", err)
	}
	l.entries = append(l.entries, e)
	return nil
}

// Forget removes a record, or detaches and unpins a link, if e is noted.
func (l *Ledger) Forget(e Entry) error {
	if !l.Has(e) {
		return nil
	}
	if !e.Netlink {
		// Unpinning alone detaches it only later, and not at all if someone else
		// holds it.
		if err := l.detachLink(e); err != nil {
			return err
		}
	}
	return l.unlink(e)
}

// unlink removes an entry, and with the last of the named parts their folder.
func (l *Ledger) unlink(e Entry) error {
	if err := remove(l.PathOf(e)); err != nil {
		return err
	}
	l.entries = slices.DeleteFunc(l.entries, func(other Entry) bool { return other == e })
	delete(l.linkIDs, e)
	if e.Part == "" || l.HasNamed() {
		return nil
	}
	l.Marker.hasParts = false
	return tidyFolder(l.Marker.partsDir)
}

func (l *Ledger) detachLink(e Entry) error {
	pinned, err := l.OpenLink(e)
	if err != nil {
		return err
	}
	defer pinned.Close()
	return pinned.Detach()
}

// ControlDue reports whether the ledger says that ClearControl is due.
func (l *Ledger) ControlDue() bool { return l.controlDue }

// RecordControl notes that ClearControl is due.
func (l *Ledger) RecordControl() error {
	if l.controlDue {
		return nil
	}
	if err := makeRecord(l.Marker.file(controlName)); err != nil {
		return err
	}
	l.controlDue = true
	return nil
}

// ForgetControl notes that ClearControl is no longer due.
func (l *Ledger) ForgetControl() error {
	if !l.controlDue {
		return nil
	}
	if err := remove(l.Marker.file(controlName)); err != nil {
		return err
	}
	l.controlDue = false
	return nil
}
