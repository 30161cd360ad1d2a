package install

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/podenroll/podenroll/gate/cni/internal/wire"
)

// Remove takes the plugin out of every configuration, and then removes its binary.
// The binary stays if an entry does, since the entry alone would fail every pod. The
// caller holds the [Lock].
func Remove(dirs Dirs) error {
	d := &disk{sync: (*os.File).Sync}
	err := errors.Join(d.removeEntries(dirs.Conf), d.removeDropIns(dirs.Conf), d.remove(filepath.Join(dirs.Conf, tempName)))
	if d.changed {
		err = errors.Join(err, nudge(dirs.Conf))
	}
	if err != nil {
		return err
	}
	return errors.Join(d.remove(dirs.binary()), d.remove(filepath.Join(dirs.Bin, tempName)))
}

func (d *disk) removeEntries(confDir string) error {
	paths, err := configFiles(confDir)
	if isAbsent(err) {
		return nil
	}
	problems := []error{err}
	for _, path := range paths {
		if isWrapper(path) {
			problems = append(problems, d.remove(path))
		} else if isList(path) {
			problems = append(problems, d.removeInline(path))
		}
	}
	return errors.Join(problems...)
}

func (d *disk) removeInline(path string) error {
	text, err := readFile(path)
	switch {
	case isAbsent(err):
		return nil
	case err != nil:
		return err
	case !bytes.Contains(text, []byte(wire.PluginType)):
		return nil // whatever else is wrong with it
	}
	n, err := readNetwork(path)
	if err != nil {
		return fmt.Errorf("cannot take %s out: %w", wire.PluginType, err)
	}
	return d.edit(path, n.text, n.list.edited(nil))
}

// removeDropIns looks into every subfolder, since a network may have been renamed.
func (d *disk) removeDropIns(confDir string) error {
	entries, err := os.ReadDir(confDir)
	if isAbsent(err) {
		return nil
	}
	problems := []error{err}
	for _, entry := range entries {
		dir := filepath.Join(confDir, entry.Name())
		_, dropInErr := os.Lstat(filepath.Join(dir, dropInName))
		_, tempErr := os.Lstat(filepath.Join(dir, tempName))
		if isAbsent(dropInErr) && isAbsent(tempErr) {
			continue
		}
		problems = append(problems, d.remove(filepath.Join(dir, dropInName)), d.remove(filepath.Join(dir, tempName)))
		if left, err := os.ReadDir(dir); err == nil && len(left) == 0 && entry.IsDir() {
			problems = append(problems, d.remove(dir))
		}
	}
	return errors.Join(problems...)
}
