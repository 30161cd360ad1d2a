package install

import (
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
)

// ErrLocked means that another process holds the [Lock].
var ErrLocked = errors.New("another daemon keeps the CNI plugin installed")

// Lock makes the caller the only installer for a folder of configurations, until it
// closes the result or exits. Two would undo each other's settings for ever.
func Lock(confDir string) (io.Closer, error) {
	dir, err := os.Open(confDir)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(dir.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		dir.Close()
		if errors.Is(err, syscall.EWOULDBLOCK) {
			err = ErrLocked
		}
		return nil, fmt.Errorf("lock %q: %w", confDir, err)
	}
	return dir, nil
}
