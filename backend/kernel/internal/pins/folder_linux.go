package pins

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// CheckBPFFS fails unless path is on a bpffs, or would be if it were made. It
// returns as much of path as exists.
func CheckBPFFS(path string) (existing string, err error) {
	var fs unix.Statfs_t
	existing = path
	err = unix.Statfs(existing, &fs)
	for errors.Is(err, unix.ENOENT) && existing != filepath.Dir(existing) {
		existing = filepath.Dir(existing)
		err = unix.Statfs(existing, &fs)
	}
	missing := path[len(existing):]
	switch {
	case errors.Is(err, unix.EPERM) && strings.Contains(existing, "."): // a bpffs refuses even the lookup
		return existing, ErrDotInName
	case err != nil:
		return existing, err
	case uint32(fs.Type) != unix.BPF_FS_MAGIC:
		return existing, errors.New("it is not on a bpffs")
	case strings.Contains(missing, "."):
		return existing, ErrDotInName
	}
	return existing, nil
}

func requireBPFFS(path string) error {
	_, err := CheckBPFFS(path)
	return err
}

// CheckVersion fails if the folder at root has another layout than ours.
func CheckVersion(root string) error {
	version, err := os.Readlink(filepath.Join(root, versionName))
	switch {
	case errors.Is(err, unix.ENOENT):
		return nil
	case errors.Is(err, unix.EINVAL):
		return fmt.Errorf("%w: %q is not a symbolic link", ErrLayout, versionName)
	case err != nil:
		return err
	case version != layoutVersion:
		return fmt.Errorf("%w: version %q, and this build knows version %s", ErrLayout, version, layoutVersion)
	}
	return nil
}

// PrepareMaps makes the folder for maps that are pinned by name, and returns its
// path. Maps are loaded before a Store is opened, so this takes no lock.
func PrepareMaps(root string) (string, error) {
	if !filepath.IsAbs(root) {
		return "", errors.New("want an absolute path on a bpffs")
	}
	if err := requireBPFFS(root); err != nil {
		return "", err
	}
	if err := CheckVersion(root); err != nil {
		return "", err
	}
	folder := filepath.Join(root, mapsName)
	return folder, os.MkdirAll(folder, 0o700)
}

// makeRecord makes an empty folder, unless the name exists.
func makeRecord(path string) error {
	if err := os.Mkdir(path, 0o700); !errors.Is(err, unix.EEXIST) {
		return err
	}
	return nil
}

// remove removes a pin, symbolic link or empty folder, if it exists.
func remove(path string) error {
	if err := os.Remove(path); !errors.Is(err, unix.ENOENT) {
		return err
	}
	return nil
}
