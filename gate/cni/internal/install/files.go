package install

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// tempName has no extension that a runtime loads. The folder's lock lets one name
// serve, so that crashes cannot pile files up.
const tempName = ".podenroll.tmp"

// disk changes files so that a reader, or a power cut, finds the old contents or the
// new ones.
type disk struct {
	// sync is (*os.File).Sync, but for tests.
	sync func(*os.File) error
	// tried is set by an attempt to write a file, and changed by any change that shows.
	tried, changed bool
}

// ensure gives a file of ours its contents and mode, unless it has them.
func (d *disk) ensure(path string, data []byte, mode fs.FileMode) error {
	if info, err := os.Lstat(path); err == nil && info.Mode() == mode {
		if have, err := readFile(path); err == nil && bytes.Equal(have, data) {
			return nil
		}
	}
	if err := d.makeDir(filepath.Dir(path)); err != nil {
		return err
	}
	return d.replace(path, data, mode, func() error { return nil })
}

// edit replaces another's file, unless that no longer has the old contents. The
// file keeps its mode, and a symbolic link stays one.
func (d *disk) edit(path string, old, edited []byte) error {
	if bytes.Equal(old, edited) {
		return nil
	}
	path, err := filepath.EvalSymlinks(path)
	if err != nil {
		return err
	}
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	return d.replace(path, edited, info.Mode().Perm(), func() error {
		now, err := readFile(path)
		if err == nil && !bytes.Equal(now, old) {
			return fmt.Errorf("%q was rewritten meanwhile", path)
		}
		return err
	})
}

// replace calls stillWanted after the slow steps, just before the new file shows.
func (d *disk) replace(path string, data []byte, mode fs.FileMode, stillWanted func() error) error {
	d.tried = true
	dir := filepath.Dir(path)
	temp := filepath.Join(dir, tempName)
	if err := removeIfThere(temp); err != nil {
		return err
	}
	f, err := os.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer os.Remove(temp)
	_, err = f.Write(data)
	if err := errors.Join(err, f.Chmod(mode), d.sync(f), f.Close()); err != nil {
		return err
	}
	if err := stillWanted(); err != nil {
		return err
	}
	if err := os.Rename(temp, path); err != nil {
		return err
	}
	d.changed = true
	return d.syncDir(dir)
}

// remove removes a file or an empty folder, if it is there.
func (d *disk) remove(path string) error {
	if _, err := os.Lstat(path); isAbsent(err) {
		return nil
	}
	if err := os.Remove(path); err != nil {
		return err
	}
	d.changed = true
	return d.syncDir(filepath.Dir(path))
}

func (d *disk) makeDir(dir string) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	parent := filepath.Dir(dir)
	if err := d.makeDir(parent); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return d.syncDir(parent)
}

func (d *disk) syncDir(dir string) error {
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(d.sync(f), f.Close())
}

// nudge makes the runtime load its configuration again. containerd watches the
// folder itself: it sees no change in a subfolder or behind a symbolic link.
func nudge(confDir string) error {
	temp := filepath.Join(confDir, tempName)
	return errors.Join(os.WriteFile(temp, nil, 0o600), os.Remove(temp))
}

// readFile reads only a regular file: a pipe would block for ever.
func readFile(path string) ([]byte, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%q is not a regular file", path)
	}
	return os.ReadFile(path)
}

func removeIfThere(path string) error {
	if err := os.Remove(path); !isAbsent(err) {
		return err
	}
	return nil
}

func isAbsent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}
