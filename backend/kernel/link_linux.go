package kernel

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"unsafe"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"
)

// openLink is an XDP or TCX link. The zero value stands for one that is gone.
type openLink struct {
	link.Link
	id      link.ID
	program ebpf.ProgramID
	// index is its interface, in an unknown namespace, or zero once it is dead.
	index int
	xdp   bool
}

func openPinned(path string) (openLink, error) { return describe(link.LoadPinnedLink(path, nil)) }

func openByID(id link.ID) (openLink, error) { return describe(link.NewFromID(id)) }

// describe takes the result of opening a link.
func describe(l link.Link, err error) (openLink, error) {
	if errors.Is(err, os.ErrNotExist) {
		return openLink{}, nil
	} else if err != nil {
		return openLink{}, err
	}
	info, err := l.Info()
	if err != nil {
		release(l)
		return openLink{}, err
	}
	described := openLink{Link: l, id: info.ID, program: info.Program}
	if xdp := info.XDP(); xdp != nil {
		described.index, described.xdp = int(xdp.Ifindex), true
	} else if tcx := info.TCX(); tcx != nil {
		described.index = int(tcx.Ifindex)
	}
	return described, nil
}

func (l openLink) close() {
	if l.Link != nil {
		release(l.Link)
	}
}

func (l openLink) detach() error {
	if l.index == 0 {
		return nil
	}
	// Older versions of package link have no Detach, so this is the system call.
	file, ok := l.Link.(interface{ FD() int })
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

// switchTo makes the link run p, atomically.
func (l openLink) switchTo(p *program) error {
	if l.program == p.id {
		return nil
	}
	return l.Update(p.Program)
}

func detachPinned(path string) error {
	l, err := openPinned(path)
	if err != nil {
		return err
	}
	defer l.close()
	return l.detach()
}

// pinned opens the hook's pinned link.
func (h hook) pinned() (openLink, error) {
	if !h.has(h.pin()) {
		return openLink{}, nil
	}
	return openPinned(h.marker.file(h.pin()))
}

// keep makes l the hook's pinned link, in place of any other.
func (h hook) keep(l link.Link) error {
	if err := h.forget(h.pin()); err != nil {
		return err
	}
	if err := l.Pin(h.marker.file(h.pin())); err != nil {
		return during("pin the link", err)
	}
	h.entries = append(h.entries, h.pin())
	return nil
}
