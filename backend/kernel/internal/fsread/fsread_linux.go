package fsread

import (
	"encoding/binary"
	"errors"
	"slices"
	"sync"

	"golang.org/x/sys/unix"
)

// Entry is a name in a folder.
type Entry struct {
	Name  string
	Inode uint64
}

type buffer [32 << 10]byte

var buffers = sync.Pool{New: func() any { return new(buffer) }}

// OpenDir opens a folder. The caller closes the descriptor.
func OpenDir(path string) (int, error) {
	return unix.Open(path, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
}

// Entries lists an open folder, in no order. Unlike os.ReadDir it gives inode
// numbers without a stat for each entry.
func Entries(dir int) ([]Entry, error) {
	buf := buffers.Get().(*buffer)
	defer buffers.Put(buf)
	var entries []Entry
	for {
		n, err := unix.Getdents(dir, buf[:])
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if err != nil || n == 0 {
			return entries, err
		}
		entries = appendEntries(entries, buf[:n])
	}
}

// appendEntries decodes a series of struct linux_dirent64.
func appendEntries(entries []Entry, records []byte) []Entry {
	const lengthAt, nameAt = 16, 19
	for len(records) > 0 {
		inode := binary.NativeEndian.Uint64(records)
		length := binary.NativeEndian.Uint16(records[lengthAt:])
		name := unix.ByteSliceToString(records[nameAt:length])
		if name != "." && name != ".." {
			entries = append(entries, Entry{Name: name, Inode: inode})
		}
		records = records[length:]
	}
	return entries
}

// AppendFile appends the content of a file in an open folder to buf.
func AppendFile(buf []byte, dir int, name string) ([]byte, error) {
	fd, err := unix.Openat(dir, name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return buf, err
	}
	defer unix.Close(fd)
	for {
		buf = slices.Grow(buf, 1024)
		n, err := unix.Read(fd, buf[len(buf):cap(buf)])
		if err != nil || n == 0 {
			return buf, err
		}
		buf = buf[:len(buf)+n]
	}
}

// IsGone reports whether err is from a file or process that no longer exists.
func IsGone(err error) bool {
	return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ESRCH) || errors.Is(err, unix.ENOTDIR)
}
