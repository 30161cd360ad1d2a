package bpflink

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"unsafe"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"

	"github.com/podenroll/podenroll/backend/kernel/internal/failure"
)

// Link is an open link, as it was when it was opened. The zero value stands for
// one that is gone, and may be closed and detached.
//
// Closing a link that has no pin and no other descriptor detaches it, a moment
// later.
type Link struct {
	ID link.ID
	// Program is what it runs.
	Program ebpf.ProgramID
	// Index is its interface, in an unknown namespace, or zero once it is detached.
	Index int
	// Cgroup is the ID of a cgroup link's cgroup, or zero once it is detached.
	Cgroup       uint64
	CgroupAttach ebpf.AttachType

	isXDP  bool
	handle link.Link
}

// OpenPinned opens the link that is pinned at path, if any.
func OpenPinned(path string) (Link, error) { return opened(link.LoadPinnedLink(path, nil)) }

// OpenByID opens the link with the given ID, if any.
func OpenByID(id link.ID) (Link, error) { return opened(link.NewFromID(id)) }

// OpenXDP opens the node's XDP links that run a program on an interface with the
// given index, in whatever namespace, except for those in skip.
func OpenXDP(index int, program ebpf.ProgramID, skip map[link.ID]bool) ([]Link, error) {
	return OpenMatching(skip, func(l Link) bool { return l.isXDP && l.Index == index && l.Program == program })
}

// OpenMatching opens the node's links for which match is true, except for those in skip.
func OpenMatching(skip map[link.ID]bool, match func(Link) bool) ([]Link, error) {
	var found []Link
	var all link.Iterator
	defer all.Close()
	for all.Next() {
		if skip[all.ID] {
			continue
		}
		// An error is from a kind of link that is of no interest.
		l, _ := describe(all.Take())
		if match(l) {
			found = append(found, l)
		} else {
			l.Close()
		}
	}
	if err := all.Err(); err != nil {
		CloseAll(found)
		return nil, failure.During("list links", err)
	}
	return found, nil
}

func opened(handle link.Link, err error) (Link, error) {
	if errors.Is(err, os.ErrNotExist) {
		return Link{}, nil
	}
	if err != nil {
		return Link{}, err
	}
	return describe(handle)
}

// describe takes over handle, and closes it on failure.
func describe(handle link.Link) (Link, error) {
	l, err := infoOf(handle)
	if err != nil {
		handle.Close()
	}
	return l, err
}

func infoOf(handle link.Link) (Link, error) {
	info, err := handle.Info()
	if err != nil {
		return Link{}, err
	}
	l := Link{ID: info.ID, Program: info.Program, handle: handle}
	if xdp := info.XDP(); xdp != nil {
		l.Index = int(xdp.Ifindex)
		l.isXDP = true
	} else if tcx := info.TCX(); tcx != nil {
		l.Index = int(tcx.Ifindex)
	} else if netkit := info.Netkit(); netkit != nil {
		l.Index = int(netkit.Ifindex)
	} else if cgroup := info.Cgroup(); cgroup != nil {
		l.Cgroup = cgroup.CgroupId
		l.CgroupAttach = ebpf.AttachType(cgroup.AttachType)
	}
	return l, nil
}

// Attached reports whether the link was on an interface or a cgroup when it was opened.
func (l Link) Attached() bool { return l.Index != 0 || l.Cgroup != 0 }

// Close closes the descriptor.
func (l Link) Close() {
	if l.handle != nil {
		l.handle.Close()
	}
}

// CloseAll closes each of the links.
func CloseAll(links []Link) {
	for _, l := range links {
		l.Close()
	}
}

// Pin keeps the link alive without a descriptor.
func (l Link) Pin(path string) error { return l.handle.Pin(path) }

// Detach frees the link's hook at once, whoever else holds or has pinned it.
func (l Link) Detach() error {
	if !l.Attached() {
		return nil
	}
	// Older versions of package link have no Detach, so this is the system call.
	file, ok := l.handle.(interface{ FD() int })
	if !ok {
		return fmt.Errorf("detach link: %w", ebpf.ErrNotSupported)
	}
	attr := struct{ linkFD uint32 }{uint32(file.FD())}
	_, _, errno := unix.Syscall(unix.SYS_BPF, unix.BPF_LINK_DETACH, uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr))
	runtime.KeepAlive(file)
	if errno != 0 {
		return fmt.Errorf("detach link: %w", errno)
	}
	return nil
}

// SwitchTo makes the link run prog, which has the given ID. It is atomic.
func (l Link) SwitchTo(prog *ebpf.Program, id ebpf.ProgramID) error {
	if l.Program == id {
		return nil
	}
	return l.handle.Update(prog)
}

// Swap is SwitchTo for a link that may be someone else's: it does nothing if the
// link has been detached, or no longer runs from.
func (l Link) Swap(from, to *ebpf.Program) error {
	updater, ok := l.handle.(interface {
		UpdateArgs(link.RawLinkUpdateOptions) error
	})
	if !ok {
		return fmt.Errorf("update a link: %w", ebpf.ErrNotSupported)
	}
	err := updater.UpdateArgs(link.RawLinkUpdateOptions{New: to, Old: from, Flags: unix.BPF_F_REPLACE})
	if errors.Is(err, unix.ENOLINK) || errors.Is(err, unix.EPERM) { // EPERM: Old does not match
		return nil
	}
	return err
}
