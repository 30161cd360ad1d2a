package install

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/podenroll/podenroll/gate/cni/internal/wire"
)

// Dirs are the runtime's folders of configurations and of plugins.
type Dirs struct {
	Conf, Bin string
	// TrustBin takes Bin for the runtime's even if the network's first plugin is not there.
	TrustBin bool
}

func (d Dirs) binary() string { return filepath.Join(d.Bin, wire.PluginType) }

// Installer keeps the plugin in place. Its caller holds the [Lock].
type Installer struct {
	dirs    Dirs
	program []byte
	entry   wire.Entry
	disk    disk
	// installed is the binary as it was last found right, which spares reading it.
	installed fs.FileInfo

	// loadsDropIns has the names of the networks whose drop-in the runtime has called.
	// It is not stored: the next daemon may meet another runtime.
	loadsDropIns sync.Map
	wake         chan struct{}
	// problem is the text of what Keep last found wrong.
	problem atomic.Pointer[string]
}

// New returns an Installer of a plugin's program and entry.
func New(dirs Dirs, program []byte, entry wire.Entry) *Installer {
	if len(entry.Exempt) == 0 {
		entry.Exempt = nil // as it is read back
	}
	return &Installer{dirs: dirs, program: program, entry: entry, disk: disk{sync: (*os.File).Sync}, wake: make(chan struct{}, 1)}
}

// SawDropIn tells that the runtime has called the drop-in of a network. It may be
// called from any goroutine.
func (in *Installer) SawDropIn(network string) {
	if _, known := in.loadsDropIns.LoadOrStore(network, true); !known {
		in.wakeUp()
	}
}

// LoadsDropIns reports whether SawDropIn was called for a network.
func (in *Installer) LoadsDropIns(network string) bool {
	_, known := in.loadsDropIns.Load(network)
	return known
}

func (in *Installer) wakeUp() {
	select {
	case in.wake <- struct{}{}:
	default:
	}
}

// Ensure makes one pass, and writes only what is wrong. It returns nil if the plugin
// is in the chain.
func (in *Installer) Ensure() (changed bool, err error) {
	in.disk.tried, in.disk.changed = false, false
	err = in.ensureConfig()
	if in.disk.changed {
		err = errors.Join(err, nudge(in.dirs.Conf))
	}
	return in.disk.changed, err
}

func (in *Installer) ensureBinary() error {
	path := in.dirs.binary()
	if now, err := os.Lstat(path); err == nil && isUntouched(in.installed, now) {
		return nil
	}
	if err := in.disk.ensure(path, in.program, 0o755); err != nil {
		return err
	}
	var err error
	in.installed, err = os.Lstat(path)
	return err
}

func isUntouched(before, now fs.FileInfo) bool {
	return before != nil && os.SameFile(before, now) &&
		before.Size() == now.Size() && before.Mode() == now.Mode() && before.ModTime().Equal(now.ModTime())
}

func (in *Installer) ensureConfig() error {
	paths, err := configFiles(in.dirs.Conf)
	if err != nil {
		return err
	}
	// At a broken file containerd stops, and CRI-O goes on to the next. So the next one
	// gets the plugin, and the broken one is reported.
	var problems []error
	var wrappersInUse []string
	for _, path := range slices.DeleteFunc(slices.Clone(paths), isWrapper) {
		// A broken file may be half written, so its wrapper stays too.
		if !isList(path) {
			wrappersInUse = append(wrappersInUse, wrapperPath(path))
		}
		primary, err := readNetwork(path)
		if err == nil {
			problems = append(problems, in.chain(primary))
			break
		}
		problems = append(problems, err)
	}
	if len(problems) == 0 {
		problems = append(problems, fmt.Errorf("%q has no CNI configuration yet", in.dirs.Conf))
	}
	for _, path := range paths {
		if isWrapper(path) && !slices.Contains(wrappersInUse, path) {
			problems = append(problems, in.disk.retireWrapper(path))
		}
	}
	return errors.Join(problems...)
}

// chain puts the plugin into the primary's chain.
func (in *Installer) chain(primary *network) error {
	if err := primary.checkVersion(); err != nil {
		// What was installed for an earlier version would fail every pod, or hide this file.
		return errors.Join(err, in.disk.remove(primary.dropInPath()), in.disk.retireWrapper(wrapperPath(primary.path)),
			in.disk.edit(primary.path, primary.text, primary.list.edited(nil)))
	}
	if err := in.dirs.checkBin(primary); err != nil {
		return err
	}
	if err := in.disk.ensureReceipts(in.dirs); err != nil {
		return err
	}
	// The binary goes before any entry, which without it would fail even the exempt pods.
	if err := in.ensureBinary(); err != nil {
		return err
	}
	inline, err := json.Marshal(in.entry)
	if err != nil {
		return err
	}
	if !isList(primary.path) {
		return in.ensureWrapper(primary, inline)
	}

	var dropInErr error
	if primary.allowsDropIns() {
		dropInErr = in.ensureDropIn(primary)
		// A list without plugins of its own works only where drop-ins do.
		if dropInErr == nil && (in.LoadsDropIns(primary.header.Name) || !primary.list.hasOthers()) {
			return in.disk.edit(primary.path, primary.text, primary.list.edited(nil))
		}
	}
	switch {
	case !primary.list.hasOthers():
		return errors.Join(dropInErr, fmt.Errorf("%q has no plugin for ours to follow", primary.path))
	case primary.list.hasOnly(in.entry):
		return dropInErr
	}
	return errors.Join(dropInErr, in.disk.edit(primary.path, primary.text, primary.list.edited(inline)))
}

func (in *Installer) ensureDropIn(primary *network) error {
	entry := in.entry
	entry.DropIn = true
	text, err := json.Marshal(entry)
	if err != nil {
		return err
	}
	return in.disk.ensure(primary.dropInPath(), append(text, '\n'), 0o644)
}
