package drift

import (
	"encoding/binary"
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/podenroll/podenroll/backend/kernel/internal/failure"
)

// inotify tells in which folders a name has come or gone. It never waits.
type inotify struct{ fd int }

func openInotify() (inotify, error) {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if errors.Is(err, unix.EMFILE) {
		err = fmt.Errorf("%w: see the sysctl fs.inotify.max_user_instances", err)
	}
	return inotify{fd}, failure.During("start inotify", err)
}

func (in inotify) close() { unix.Close(in.fd) }

func (in inotify) add(folder string) (watch int, err error) {
	watch, err = unix.InotifyAddWatch(in.fd, folder, unix.IN_ONLYDIR|unix.IN_CREATE|unix.IN_DELETE|unix.IN_MOVE|unix.IN_DELETE_SELF|unix.IN_MOVE_SELF)
	if errors.Is(err, unix.ENOSPC) {
		err = fmt.Errorf("%w: raise the sysctl fs.inotify.max_user_watches", err)
	}
	return watch, err
}

// remove also takes a watch that has gone with its folder.
func (in inotify) remove(watch int) { _, _ = unix.InotifyRmWatch(in.fd, uint32(watch)) }

// read returns the watches that have had an event since the last call. Lost tells that others
// may have had one too.
func (in inotify) read() (watches []int, lost bool, err error) {
	const maskAt, nameLengthAt = 4, 12 // in struct inotify_event
	const maxEvents = 1 << 16          // so that a flood cannot keep the call from returning
	var buf [4096]byte
	for len(watches) < maxEvents {
		n, err := unix.Read(in.fd, buf[:])
		if errors.Is(err, unix.EAGAIN) {
			return watches, lost, nil
		}
		if err != nil {
			return nil, false, failure.During("read inotify's events", err)
		}
		for events := buf[:n]; len(events) > 0; {
			watches = append(watches, int(int32(binary.NativeEndian.Uint32(events))))
			lost = lost || binary.NativeEndian.Uint32(events[maskAt:])&unix.IN_Q_OVERFLOW != 0
			events = events[unix.SizeofInotifyEvent+binary.NativeEndian.Uint32(events[nameLengthAt:]):]
		}
	}
	return watches, true, nil
}
