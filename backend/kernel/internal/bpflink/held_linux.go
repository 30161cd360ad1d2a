package bpflink

import (
	"os"
	"runtime"
	"unsafe"

	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"
)

// Held is an open link that can tell, by one system call, whether it has changed. It keeps no
// interface, namespace or cgroup alive.
type Held struct {
	link  Link
	fd    int
	first state
}

// state is the start of struct bpf_link_info: the link's kind, ID and program, and then its
// interface's index or its cgroup's ID, which is zero once it is detached.
type state [24]byte

// Hold opens the link that is pinned at path.
func Hold(path string) (Held, error) {
	pinned, err := OpenPinned(path)
	if err != nil {
		return Held{}, err
	}
	file, isOpen := pinned.handle.(interface{ FD() int })
	if !isOpen {
		pinned.Close()
		return Held{}, os.ErrNotExist
	}
	held := Held{link: pinned, fd: file.FD()}
	held.first, err = stateOf(held.fd)
	if err != nil {
		pinned.Close()
	}
	return held, err
}

// Changed reports whether the link has been detached, or given another program, since Hold
// or Renewed.
func (h Held) Changed() bool {
	now, err := stateOf(h.fd)
	runtime.KeepAlive(h.link.handle)
	return err != nil || now != h.first
}

// Renewed returns the link with its present state taken for the right one. Attached is false
// once it has been detached.
func (h Held) Renewed() (_ Held, attached bool) {
	now, stateErr := stateOf(h.fd)
	described, err := infoOf(h.link.handle)
	h.first = now
	return h, stateErr == nil && err == nil && described.Attached()
}

// ID returns the link's.
func (h Held) ID() link.ID { return h.link.ID }

// Close closes the descriptor.
func (h Held) Close() { h.link.Close() }

// stateOf is the bare system call: package link's Info makes two, and allocates.
func stateOf(fd int) (state, error) {
	var info state
	attr := struct {
		fd, size uint32
		info     [2]*state // the kernel reads 64 bits, also where a pointer has 32
	}{uint32(fd), uint32(unsafe.Sizeof(info)), [2]*state{&info}}
	_, _, errno := unix.Syscall(unix.SYS_BPF, unix.BPF_OBJ_GET_INFO_BY_FD, uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr))
	if errno != 0 {
		return info, errno
	}
	return info, nil
}
