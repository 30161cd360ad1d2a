package pins

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel/internal/bpflink"
	"github.com/podenroll/podenroll/backend/kernel/internal/failure"
)

// replaceLink hands the pin of a link that is still attached to the next, as in a move
// between a netkit's hook and TCX. Whenever the daemon is killed, one of them is pinned:
//  1. Pin the next link under a passing name.
//  2. Rename that over the old pin.
//  3. Detach the old link.
func (l *Ledger) replaceLink(e Entry, old bpflink.Link, next Pinnable) error {
	passing := filepath.Join(l.store.root, newLinkPrefix+strconv.FormatUint(l.Marker.Cookie, 10))
	if err := backend.Join(makeRecord(filepath.Dir(passing)), remove(passing)); err != nil {
		return err
	}
	if err := next.Pin(passing); err != nil {
		return failure.During("pin the link", err)
	}
	if err := l.create(e, func(path string) error { return os.Rename(passing, path) }); err != nil {
		return backend.Join(failure.During("pin the link", err), remove(passing))
	}
	return old.Detach()
}

// dropNewLinks removes what a kill has left between the steps 1 and 2 of replaceLink.
func (s *Store) dropNewLinks() error {
	files, err := os.ReadDir(filepath.Join(s.root, programsName))
	errs := []error{err}
	for _, file := range files {
		if name := programsName + "/" + file.Name(); strings.HasPrefix(name, newLinkPrefix) {
			errs = append(errs, remove(filepath.Join(s.root, name)))
		}
	}
	return backend.Join(errs...)
}
