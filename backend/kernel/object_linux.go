package kernel

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/podenroll/podenroll/backend"
)

// mapsName is the part of the pin folder for maps that are pinned by name.
const mapsName = "maps"

func loadObject(object Object, cfg Config) (*Backend, error) {
	spec, err := ebpf.LoadCollectionSpec(object.Path)
	if err != nil {
		return nil, fmt.Errorf("kernel: read the object %q: %w", object.Path, err)
	}
	return object.open(spec, cfg)
}

func (o Object) open(spec *ebpf.CollectionSpec, cfg Config) (*Backend, error) {
	loaded, err := o.load(spec, cfg.PinPath)
	if err != nil {
		return nil, fmt.Errorf("kernel: the object %q: %w", o.Path, err)
	}
	defer loaded.Close()
	if o.XDP != "" {
		cfg.XDP = loaded.Programs[o.XDP]
	}
	if o.TC != "" {
		cfg.TC = loaded.Programs[o.TC]
	}
	if o.ControlMap != "" {
		cfg.ControlMap = loaded.Maps[o.ControlMap]
	}
	return New(cfg)
}

func (o Object) load(spec *ebpf.CollectionSpec, pinPath string) (*ebpf.Collection, error) {
	if err := o.check(spec); err != nil {
		return nil, err
	}
	// The others need not even pass this kernel's verifier.
	maps.DeleteFunc(spec.Programs, func(name string, _ *ebpf.ProgramSpec) bool { return name != o.XDP && name != o.TC })
	setXDPAttachType(spec)

	folder := filepath.Join(pinPath, mapsName)
	if slices.ContainsFunc(slices.Collect(maps.Values(spec.Maps)), func(m *ebpf.MapSpec) bool { return m.Pinning != ebpf.PinNone }) {
		if err := prepareMaps(pinPath); err != nil {
			return nil, during(fmt.Sprintf("PinPath %q", pinPath), err)
		}
	}
	loaded, err := ebpf.NewCollectionWithOptions(spec, ebpf.CollectionOptions{Maps: ebpf.MapOptions{PinPath: folder}})
	if errors.Is(err, ebpf.ErrMapIncompatible) {
		return nil, fmt.Errorf("%w; the attached programs may be using it, so give the changed map a new name", err)
	}
	return loaded, err
}

// setXDPAttachType makes a load the same on every version of package ebpf. Older
// ones read SEC("xdp") as AttachNone and newer ones as AttachXDP, and the kernel
// refuses to update a link from the one to the other. The links on nodes that
// v0.1.0 has enrolled are AttachXDP.
func setXDPAttachType(spec *ebpf.CollectionSpec) {
	for _, prog := range spec.Programs {
		if prog.Type == ebpf.XDP && prog.AttachType == ebpf.AttachNone {
			prog.AttachType = ebpf.AttachXDP
		}
	}
}

func (o Object) check(spec *ebpf.CollectionSpec) error {
	for _, name := range [...]string{o.XDP, o.TC} {
		if name != "" && spec.Programs[name] == nil {
			return fmt.Errorf("it has no program %q, only %q", name, slices.Sorted(maps.Keys(spec.Programs)))
		}
	}
	names := slices.Sorted(maps.Keys(spec.Maps))
	if o.ControlMap != "" && spec.Maps[o.ControlMap] == nil {
		return fmt.Errorf("it has no map %q, only %q", o.ControlMap, names)
	}
	for _, name := range names {
		if spec.Maps[name].Type == ebpf.ProgramArray {
			return fmt.Errorf("the map %q is a program array, whose tail calls would stop when the daemon does", name)
		}
	}
	return nil
}

func prepareMaps(pinPath string) error {
	if !filepath.IsAbs(pinPath) {
		return errors.New("want an absolute path on a bpffs")
	}
	if _, err := checkBPFFS(pinPath); err != nil {
		return err
	}
	if err := checkVersion(pinPath); err != nil {
		return err
	}
	return os.MkdirAll(filepath.Join(pinPath, mapsName), 0o700)
}

func uninstall(cfg Config, detach func(*Backend) error) error {
	cfg.XDP, cfg.TC, cfg.TCPeerEgress, cfg.TCPodIngress, cfg.TCPodEgress = nil, nil, nil, nil, nil
	if cfg.ControlMap == nil && cfg.SetControl == nil && cfg.ClearControl == nil {
		// The entries of a control map go with the map, and that with its programs.
		cfg.SetControl = func(context.Context, string, backend.Sandbox) error {
			return errors.New("the daemon is being uninstalled")
		}
		cfg.ClearControl = func(context.Context, string, backend.Sandbox) error { return nil }
	}
	b, err := New(cfg)
	if err != nil {
		return err
	}
	defer release(b)
	if err := detach(b); err != nil {
		return err
	}
	if left := b.store.uids(); len(left) > 0 {
		return fmt.Errorf("kernel: uninstall: %d pods are still marked, among them %q", len(left), left[0])
	}
	root := b.cfg.PinPath
	var errs []error
	for _, name := range [...]string{mapsName, programsName} {
		errs = append(errs, os.RemoveAll(filepath.Join(root, name)))
	}
	errs = append(errs, remove(filepath.Join(root, podsName)), remove(filepath.Join(root, versionName)))
	// Someone else's pins keep the folder, and so does being a mount point.
	if err := remove(root); !errors.Is(err, unix.ENOTEMPTY) && !errors.Is(err, unix.EBUSY) {
		errs = append(errs, err)
	}
	return during("kernel: uninstall", backend.Join(errs...))
}
