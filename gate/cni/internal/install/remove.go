package install

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"

	"github.com/podenroll/podenroll/gate/cni/internal/wire"
)

// Remove takes the plugin out of every configuration, and then removes its binary.
// The binary stays if an entry may, since the entry alone would fail every pod. The
// caller holds the [Lock].
func Remove(dirs Dirs, logger *slog.Logger) error {
	r := &remover{disk: disk{sync: (*os.File).Sync}, dir: dirs.Conf, logger: logger, hadGate: dirs.HasGate()}
	err := errors.Join(r.removeEntries(), r.removeDropIns())
	foundEntry := r.changed
	if foundEntry {
		err = errors.Join(err, nudge(dirs.Conf))
	}
	if err != nil {
		return err
	}

	isRightFolder := foundEntry
	if word := readReceipt(dirs.Conf); word != "" {
		beside := readReceipt(dirs.Bin)
		if beside != word && !dirs.hasBinary() {
			return fmt.Errorf("no configuration names the plugin now, but its binary is not in %q: give the runtime's folder of plugins, "+
				"or delete %q if that folder has been emptied", dirs.Bin, filepath.Join(dirs.Conf, receiptName))
		}
		isRightFolder = beside == word || beside == ""
	}
	if dirs.hasBinary() && !isRightFolder {
		return fmt.Errorf("%q stays, since it was not installed for the configurations in %q: give the runtime's folder, "+
			"or delete the file once no configuration names it", dirs.binary(), dirs.Conf)
	}
	// The receipts outlast the binary, and the one beside it goes last, so that a second
	// call can finish.
	for _, path := range []string{
		dirs.binary(), filepath.Join(dirs.Bin, tempName), filepath.Join(dirs.Conf, tempName),
		filepath.Join(dirs.Conf, receiptName), filepath.Join(dirs.Bin, receiptName),
	} {
		if _, err := os.Lstat(path); err != nil && !r.hadGate {
			continue
		}
		if err := r.remove(path); err != nil {
			return err
		}
	}
	return nil
}

// remover cleans one folder of configurations.
type remover struct {
	disk
	dir     string
	logger  *slog.Logger
	hadGate bool
	// networks are the names in the lists that removeEntries has read.
	networks []string
}

// unreadable returns the error of a read, if the file may hide a part of the gate.
func (r *remover) unreadable(err error) error {
	if isAbsent(err) || !r.hadGate {
		return nil
	}
	return err
}

func (r *remover) removeEntries() error {
	paths, err := configFiles(r.dir)
	problems := []error{r.unreadable(err)}
	for _, path := range paths {
		if isWrapper(path) {
			problems = append(problems, r.removeWrapper(path))
		} else if isList(path) {
			problems = append(problems, r.removeInline(path))
		}
	}
	return errors.Join(problems...)
}

// removeWrapper leaves a wrapper in use if another product's plugin depends on it.
func (r *remover) removeWrapper(path string) error {
	w, err := readWrapper(path)
	if err != nil || !w.hasForeignPlugins() {
		return r.retireWrapper(path)
	}
	r.logger.Warn("a list stays for the other products' plugins in it, and no longer follows the primary's file", "file", path)
	return r.edit(path, w.text, w.list.edited(nil))
}

func (r *remover) removeInline(path string) error {
	text, err := readFile(path)
	if err != nil {
		return r.unreadable(err)
	}
	n, err := readNetwork(path)
	switch {
	case err == nil:
		r.networks = append(r.networks, n.header.Name)
		return r.edit(path, n.text, n.list.edited(nil))
	case bytes.Contains(text, []byte(wire.PluginType)):
		return fmt.Errorf("cannot take %s out: %w", wire.PluginType, err)
	}
	return nil // whatever else is wrong with it
}

// removeDropIns looks into every subfolder, since a network may have been renamed.
func (r *remover) removeDropIns() error {
	entries, err := os.ReadDir(r.dir)
	problems := []error{r.unreadable(err)}
	for _, entry := range entries {
		dir := filepath.Join(r.dir, entry.Name())
		_, dropInErr := os.Lstat(filepath.Join(dir, dropInName))
		_, tempErr := os.Lstat(filepath.Join(dir, tempName))
		if dropInErr != nil && tempErr != nil {
			// A runtime loads nothing from a folder that has no network's name.
			if slices.Contains(r.networks, entry.Name()) {
				problems = append(problems, r.unreadable(dropInErr))
			}
			continue
		}
		problems = append(problems, r.remove(filepath.Join(dir, dropInName)), r.remove(filepath.Join(dir, tempName)))
		if left, err := os.ReadDir(dir); err == nil && len(left) == 0 && entry.IsDir() {
			problems = append(problems, r.remove(dir))
		}
	}
	return errors.Join(problems...)
}
