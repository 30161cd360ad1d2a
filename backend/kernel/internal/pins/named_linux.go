package pins

import (
	"os"
	"slices"

	"github.com/cilium/ebpf/link"

	"github.com/podenroll/podenroll/backend/kernel/internal/failure"
	"github.com/podenroll/podenroll/backend/kernel/internal/point"
)

// The entries of named parts are in a folder of their own, because v0.1.0 cannot remove a
// marker with an entry that it does not know.

// PathOf returns where an entry is, or would be.
func (l *Ledger) PathOf(e Entry) string {
	if e.Part == "" {
		return l.Marker.file(e.name())
	}
	return l.Marker.partsDir + "/" + e.name()
}

// create makes an entry's file by the given function.
func (l *Ledger) create(e Entry, makeFile func(path string) error) error {
	delete(l.linkIDs, e)
	if e.Part == "" {
		return makeFile(l.PathOf(e))
	}
	l.Marker.hasParts = true
	return l.store.inFolder(l.Marker.partsDir, func() error { return makeFile(l.PathOf(e)) })
}

func (l *Ledger) readNamed() error {
	if !l.store.readOnly && !l.Marker.hasParts {
		return nil
	}
	names, err := namesIn(l.Marker.partsDir)
	for _, name := range names {
		if e, ok := parseEntry(name); ok && e.Part != "" {
			l.entries = append(l.entries, e)
		}
	}
	return failure.During("read the pod's parts", err)
}

// NamedParts returns the named parts that have an entry, sorted.
func (l *Ledger) NamedParts() (names []string) {
	for _, e := range l.entries {
		if e.Part != "" {
			names = append(names, e.Part)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// PartsOfLinks tells, for each link that is pinned for a point of an interface, whose it is.
// If v0.1.0 has taken over a named part's link during a rollback, it is the built-in part's.
func (l *Ledger) PartsOfLinks(p point.Point, index int) (map[link.ID]string, error) {
	parts := map[link.ID]string{}
	for _, e := range l.entries {
		if e.Point != p || e.Index != index || e.Netlink {
			continue
		}
		id, err := l.linkID(e)
		if err != nil {
			return nil, err
		}
		if _, taken := parts[id]; id != 0 && (!taken || e.Part == "") {
			parts[id] = e.Part
		}
	}
	return parts, nil
}

// linkID returns zero if no link is pinned as e.
func (l *Ledger) linkID(e Entry) (link.ID, error) {
	if id, known := l.linkIDs[e]; known {
		return id, nil
	}
	pinned, err := l.OpenLink(e)
	if err != nil {
		return 0, err
	}
	pinned.Close()
	if l.linkIDs == nil {
		l.linkIDs = map[Entry]link.ID{}
	}
	l.linkIDs[e] = pinned.ID
	return pinned.ID, nil
}

// DropSecondPins unpins the named parts' links on a hook that the built-in part has pinned too,
// and leaves them attached.
func (l *Ledger) DropSecondPins(p point.Point, index int) error {
	builtIn := Entry{Point: p, Index: index}
	if !l.Has(builtIn) {
		return nil
	}
	for _, name := range l.NamedParts() {
		named := Entry{Part: name, Point: p, Index: index}
		first, err := l.linkID(builtIn)
		if err != nil {
			return err
		}
		second, err := l.linkID(named)
		if err == nil && first == second && second != 0 {
			err = l.unlink(named)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// MovePin hands one part's link to another, all at once, and detaches the one that that had.
func (l *Ledger) MovePin(from, to Entry) error {
	old, err := l.OpenLink(to)
	if err != nil {
		return err
	}
	defer old.Close()
	if err := l.create(to, func(path string) error { return os.Rename(l.PathOf(from), path) }); err != nil {
		return failure.During("pin the link", err)
	}
	if !l.Has(to) {
		l.entries = append(l.entries, to)
	}
	if err := l.unlink(from); err != nil {
		return err
	}
	return old.Detach()
}
