package pins

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/podenroll/podenroll/backend/kernel/internal/failure"
	"github.com/podenroll/podenroll/backend/kernel/internal/fsread"
)

// folderLock is an exclusive flock on a folder. The zero value holds none.
type folderLock struct {
	held bool
	fd   int
}

// take locks the folder that is at path now. If that is a new one, as after a
// wipe, it then lets go of the old one.
func (l *folderLock) take(path string) error {
	fd, err := fsread.OpenDir(path)
	if err != nil {
		return err
	}
	if l.held && sameFile(l.fd, fd) {
		unix.Close(fd)
		return nil
	}
	if err := unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB); err != nil {
		unix.Close(fd)
		if errors.Is(err, unix.EWOULDBLOCK) {
			return ErrLocked
		}
		return failure.During("lock", err)
	}
	l.release()
	*l = folderLock{held: true, fd: fd}
	return nil
}

func (l *folderLock) release() {
	if !l.held {
		return
	}
	// Closing would not do: a child between fork and exec shares the descriptor.
	_ = unix.Flock(l.fd, unix.LOCK_UN)
	unix.Close(l.fd)
	l.held = false
}

func sameFile(fd1, fd2 int) bool {
	var a, b unix.Stat_t
	if unix.Fstat(fd1, &a) != nil || unix.Fstat(fd2, &b) != nil {
		return false
	}
	return a.Dev == b.Dev && a.Ino == b.Ino
}
