package pins

import (
	"os"

	"github.com/cilium/ebpf/link"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel/internal/bpflink"
	"github.com/podenroll/podenroll/backend/kernel/internal/failure"
)

// A cgroup outlives its pod's sandboxes, so its links are pinned by UID alone.

func (s *Store) cgroupLinksOf(uid string) string {
	return s.root + "/" + cgroupsName + "/" + escapeUID(uid)
}

// OpenCgroupLink opens the link of a pod's part, if it has one.
func (s *Store) OpenCgroupLink(uid, part string) (bpflink.Link, error) {
	return bpflink.OpenPinned(s.cgroupLinksOf(uid) + "/" + part)
}

// CgroupLinkIDs returns the links of all of a pod's parts.
func (s *Store) CgroupLinkIDs(uid string) (map[link.ID]bool, error) {
	parts, err := namesIn(s.cgroupLinksOf(uid))
	ids := map[link.ID]bool{}
	for _, part := range parts {
		pinned, err := s.OpenCgroupLink(uid, part)
		if err != nil {
			return nil, err
		}
		pinned.Close()
		ids[pinned.ID] = true
	}
	return ids, err
}

// PinCgroupLink pins a part's link in place of any other, all at once.
func (s *Store) PinCgroupLink(uid, part string, attached Pinnable) error {
	folder := s.cgroupLinksOf(uid)
	next := folder + "/" + passingName
	err := remove(next)
	if err == nil {
		err = s.inFolder(folder, func() error { return attached.Pin(next) })
	}
	if err == nil {
		err = os.Rename(next, folder+"/"+part)
	}
	if err != nil {
		return backend.Join(failure.During("pin the link", err), tidyFolder(folder))
	}
	return nil
}

// ForgetCgroupLink detaches and unpins a part's link, if it has one.
func (s *Store) ForgetCgroupLink(uid, part string) error {
	pinned, err := s.OpenCgroupLink(uid, part)
	if err != nil || pinned.ID == 0 {
		return err
	}
	defer pinned.Close()
	if err := pinned.Detach(); err != nil {
		return err
	}
	if err := remove(s.cgroupLinksOf(uid) + "/" + part); err != nil {
		return err
	}
	return tidyFolder(s.cgroupLinksOf(uid))
}
