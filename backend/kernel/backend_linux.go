package kernel

import (
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"sync"

	"github.com/cilium/ebpf"

	"github.com/podenroll/podenroll/backend"
)

// Backend is the dataplane of one daemon on this node.
type Backend struct {
	cfg        Config
	programs   [numPoints]*program
	controlMap *ebpf.Map
	haveTCX    bool
	// folder is the hash of the pin folder's path.
	folder uint64
	// filterName and filterHandle tell our cls_bpf filters from those of a daemon
	// with another pin folder. They are part of the pin layout.
	filterName   string
	filterHandle uint32

	home, host     *netns
	store          *store
	names          programFacts[string]
	othersPrograms programFacts[bool]
	// adopting is held while an XDP link is searched for.
	adopting sync.Mutex

	// calls is held for reading by every call, and for writing by Close.
	calls  sync.RWMutex
	closed bool
}

var _ backend.Backend = (*Backend)(nil)

// New opens and locks the pin folder. It changes no attachment. The error
// matches [ErrLocked] while another daemon has the folder, which is worth a
// retry during a rolling update, and [ErrLayout] if its layout is unknown.
func New(cfg Config) (*Backend, error) {
	cfg = cfg.withDefaults()
	if err := cfg.validate(); err != nil {
		return nil, fmt.Errorf("kernel: %w", err)
	}
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(cfg.PinPath))
	b := &Backend{
		cfg:          cfg,
		folder:       hash.Sum64(),
		filterName:   fmt.Sprintf("podenroll-%016x", hash.Sum64()),
		filterHandle: 0x10000 | uint32(hash.Sum64()&0xffff),
	}
	if err := b.open(); err != nil {
		release(b)
		return nil, fmt.Errorf("kernel: %w", err)
	}
	return b, nil
}

func (b *Backend) open() (err error) {
	var current []ebpf.ProgramID
	for p, prog := range b.cfg.programs() {
		if prog == nil {
			continue
		}
		if b.programs[p], err = holdProgram(prog); err != nil {
			return during(points[p].field, err)
		}
		current = append(current, b.programs[p].id)
	}
	if b.controlMap, err = b.cfg.ControlMap.Clone(); err != nil {
		return during("ControlMap", err)
	}
	if b.home, err = openCurrentNetns(); err != nil {
		return err
	}
	if b.host, err = openHost(b.cfg.HostNetns, b.home); err != nil {
		return err
	}
	if b.haveTCX, err = haveTCX(); err != nil {
		return err
	}
	switch {
	case b.cfg.TCMode == TCX && !b.haveTCX:
		return fmt.Errorf("TCMode is tcx, which needs Linux 6.6: %w", ebpf.ErrNotSupported)
	case b.cfg.TCMode == TCAuto && b.haveTCX:
		b.cfg.TCMode = TCX
	case b.cfg.TCMode == TCAuto:
		b.cfg.TCMode = TCClsBPF
	}
	if b.store, err = openStore(b.cfg.PinPath, current); err != nil {
		return during(fmt.Sprintf("PinPath %q", b.cfg.PinPath), err)
	}
	for p, prog := range b.programs {
		if prog == nil {
			continue
		}
		if err := claim(prog.Program, b.folder); err != nil {
			return during(points[p].field+": note the program's owner", err)
		}
	}
	return nil
}

func openHost(path string, home *netns) (*netns, error) {
	if path == "" {
		return home, nil
	}
	host, err := openNetns(path, home)
	if errors.Is(err, backend.ErrNoSandbox) {
		return nil, fmt.Errorf("HostNetns %q is not a network namespace", path)
	}
	return host, during(fmt.Sprintf("HostNetns %q", path), err)
}

// Close waits for the calls under way, and releases the pin folder and all
// descriptors. Every pod keeps its programs and control state.
func (b *Backend) Close() error {
	b.calls.Lock()
	defer b.calls.Unlock()
	if b.closed {
		return nil
	}
	b.closed = true
	errs := []error{b.controlMap.Close()}
	for _, p := range b.programs {
		if p != nil {
			errs = append(errs, p.Close())
		}
	}
	if b.host != nil && b.host != b.home {
		b.host.close()
	}
	if b.home != nil {
		b.home.close()
	}
	if b.store != nil {
		b.store.close()
	}
	return backend.Join(errs...)
}

// begin starts a call. Unless it fails, end must follow.
func (b *Backend) begin(ctx context.Context, invalid ...error) error {
	if err := backend.Join(invalid...); err != nil {
		return err
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	b.calls.RLock()
	if b.closed {
		b.calls.RUnlock()
		return errors.New("the backend is closed")
	}
	return nil
}

func (b *Backend) end() { b.calls.RUnlock() }

func checkPart(part backend.Part) error {
	if part > backend.TC {
		return fmt.Errorf("there is no part %d", part)
	}
	return nil
}

// List implements [backend.Backend].
func (b *Backend) List(ctx context.Context) ([]string, error) {
	if err := b.begin(ctx); err != nil {
		return nil, err
	}
	defer b.end()
	return b.store.uids(), nil
}

// uses reports whether the daemon has anything to set up for part.
func (b *Backend) uses(part backend.Part) bool {
	if part == backend.Control {
		return b.controlMap != nil || b.cfg.SetControl != nil
	}
	for p, prog := range b.programs {
		if prog != nil && points[p].part == part {
			return true
		}
	}
	return false
}

// controlOnly reports whether the daemon has no program.
func (b *Backend) controlOnly() bool { return b.programs == [numPoints]*program{} }
