package testnet

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel"
)

// controlAlias on a pod's loopback is its control state, with OpaqueControl.
const controlAlias = "enrolled"

type world struct {
	opts    Options
	own     Own
	node    *Node
	pinPath string
	pods    map[string]*Pod
	sandboxes
	// cookies has each pod's sandboxes that may still have something of ours.
	cookies map[string][]uint64

	control *ebpf.Map
	loads   map[string]*load
	names   map[ebpf.ProgramID]string
	current *load
	daemon  *kernel.Backend
	// sessions counts those that the daemon has open, if it has plans.
	sessions *atomic.Int64

	foreignXDP, foreignTC     *ebpf.Program
	foreignXDPID, foreignTCID ebpf.ProgramID
	// newest is the program of hostChanged, or nil while the host has had no foreign one.
	newest *ebpf.Program
}

// NewWorld returns a World on the real kernel, whose daemons use package kernel.
// The process must be isolated.
func NewWorld(opts Options) (backend.World, error) { return NewWorldWith(opts, Own{}) }

// NewWorldWith is NewWorld for a daemon's own programs.
func NewWorldWith(opts Options, own Own) (backend.PlanWorld, error) {
	node, err := NewNode()
	if err != nil {
		return nil, err
	}
	w := &world{opts: opts, own: own, node: node, pinPath: filepath.Join(node.BPFFS, "daemon")}
	w.proc = filepath.Join(node.dir, "proc")
	w.setAside = map[string]int{}
	if err := errors.Join(w.boot(), w.loadForeign()); err != nil {
		return nil, errors.Join(err, w.Close())
	}
	return w, nil
}

func (w *world) loadForeign() (err error) {
	w.foreignXDP, err = PassProgram(ebpf.XDP, "foreign")
	if err != nil {
		return err
	}
	w.foreignTC, err = PassProgram(ebpf.SchedCLS, "foreign")
	if err != nil {
		return err
	}
	w.foreignXDPID, err = ProgramID(w.foreignXDP)
	if err != nil {
		return err
	}
	w.foreignTCID, err = ProgramID(w.foreignTC)
	return err
}

func (w *world) boot() (err error) {
	w.pods = map[string]*Pod{}
	w.cookies = map[string][]uint64{}
	w.loads = map[string]*load{}
	w.names = map[ebpf.ProgramID]string{}
	w.current = nil
	w.control, err = NewControlMap(1 << 17)
	return errors.Join(err, w.reset())
}

func (w *world) halt() error {
	errs := []error{w.Crash()}
	if w.own.Load != nil && w.control != nil {
		errs = append(errs, w.emptyControlMap())
	}
	errs = append(errs, w.control.Close())
	for _, l := range w.loads {
		errs = append(errs, l.close())
	}
	return errors.Join(errs...)
}

func (w *world) Reboot() error { return errors.Join(w.halt(), w.node.Reset(), w.boot()) }

func (w *world) Close() error {
	return errors.Join(w.halt(), w.foreignXDP.Close(), w.foreignTC.Close(), w.newest.Close(), w.node.Close())
}

// Configure changes the options of the daemons that start from now on, but for
// OpaqueControl, NoPaths and NoXDP.
func (w *world) Configure(opts Options) {
	opts.OpaqueControl, opts.NoPaths, opts.NoXDP = w.opts.OpaqueControl, w.opts.NoPaths, w.opts.NoXDP
	w.opts = opts
}

func (w *world) Start(program string) (backend.Backend, error) {
	if err := w.start(program, func(*kernel.Config) {}); err != nil {
		return nil, err
	}
	return w.daemon, nil
}

func (w *world) start(program string, addPlans func(*kernel.Config)) error {
	if err := w.Crash(); err != nil {
		return err
	}
	if w.loads[program] == nil {
		if err := w.load(program); err != nil {
			return err
		}
	}
	w.current = w.loads[program]
	cfg := w.current.cfg
	cfg.PinPath = w.pinPath
	cfg.ControlMap = w.control
	cfg.Resolvers = []kernel.Resolver{kernel.FromPath(), kernel.FromProc(w.proc), kernel.FromNetnsDirs(w.node.NetnsDir)}
	cfg.Strict = cfg.Strict || w.opts.Strict
	if w.opts.ClsBPF {
		cfg.TCMode = kernel.TCClsBPF
	}
	if w.opts.GenericXDP {
		cfg.XDPMode = kernel.XDPGeneric
	}
	if w.opts.NoXDP {
		cfg.XDP = nil
	}
	if w.opts.NoPaths {
		cfg.Resolvers = cfg.Resolvers[1:]
	}
	if w.opts.OpaqueControl {
		cfg.ControlMap = nil
		cfg.SetControl = setAlias(controlAlias)
		cfg.ClearControl = setAlias("")
	}
	addPlans(&cfg)
	var err error
	w.daemon, err = kernel.New(cfg)
	return err
}

func setAlias(alias string) kernel.ControlFunc {
	return func(context.Context, string, backend.Sandbox) error { return netlink.LinkSetAlias(Link(1), alias) }
}

// Crash relies on Close doing nothing but close descriptors. Package kernel's
// tests kill a real process.
func (w *world) Crash() error {
	if w.daemon == nil {
		return nil
	}
	defer func() { w.daemon, w.sessions = nil, nil }()
	return w.daemon.Close()
}

func (w *world) AddInterface(uid string) error {
	if w.pods[uid] == nil {
		return fmt.Errorf("pod %q: %w", uid, backend.ErrNoSandbox)
	}
	return w.pods[uid].AddVeth()
}

func (w *world) Tamper(uid string, part backend.Part) error {
	p := w.pods[uid]
	if p == nil {
		return nil
	}
	if part == backend.Control {
		if w.opts.OpaqueControl {
			return p.Netlink.LinkSetAlias(Link(1), "")
		}
		if err := w.control.Delete(p.Cookie); !errors.Is(err, ebpf.ErrKeyNotExist) {
			return err
		}
		return nil
	}
	var errs []error
	for _, v := range p.Veths {
		if part == backend.XDP {
			errs = append(errs, w.detachOurXDP(p, v))
			continue
		}
		for _, hook := range w.tcHooks(p, v) {
			errs = append(errs, removeTC(hook, w.ours))
		}
	}
	return errors.Join(errs...)
}

func (w *world) ours(id ebpf.ProgramID) bool {
	_, ok := w.names[id]
	return ok
}

func (w *world) detachOurXDP(p *Pod, v Veth) error {
	if id, err := p.XDP(v); !w.ours(id) {
		return err
	}
	pinned, err := link.LoadPinnedLink(fmt.Sprintf("%s/xdp-%d", w.marker(p.UID, p.Cookie), v.Index), nil)
	if errors.Is(err, os.ErrNotExist) { // by netlink, where the wrong mode does nothing
		return errors.Join(p.SetXDP(v, nil, link.XDPDriverMode), p.SetXDP(v, nil, link.XDPGenericMode))
	}
	return detach(pinned, err)
}

func removeTC(hook TCHook, match func(ebpf.ProgramID) bool) error {
	programs, err := hook.Programs()
	for _, program := range programs {
		if match(program.ID) {
			err = errors.Join(err, hook.Remove(program))
		}
	}
	return err
}

func (w *world) SetForeign(uid string, part backend.Part, attached bool) error {
	if part != backend.XDP && part != backend.TC {
		return fmt.Errorf("%s is no hook", part)
	}
	p := w.pods[uid]
	if p == nil {
		return nil
	}
	var errs []error
	for _, v := range p.Veths {
		if part == backend.XDP {
			errs = append(errs, w.setForeignXDP(p, v, attached))
		} else {
			errs = append(errs, w.setForeignTC(v, attached))
		}
	}
	if part == backend.TC {
		errs = append(errs, w.hostChanged())
	}
	return errors.Join(errs...)
}

// hostChanged loads a program, as a CNI does when it changes the host's hooks. The
// backend then looks at those at once, and not seconds later by the real clock.
func (w *world) hostChanged() error {
	next, err := PassProgram(ebpf.SchedCLS, "newest")
	err = errors.Join(err, w.newest.Close())
	w.newest = next
	return err
}

func (w *world) setForeignXDP(p *Pod, v Veth, attached bool) error {
	if id, err := p.XDP(v); err != nil || (id == w.foreignXDPID) == attached {
		return err
	}
	if !attached {
		return p.SetXDP(v, nil, link.XDPDriverMode)
	}
	if err := w.detachOurXDP(p, v); err != nil {
		return err
	}
	return p.SetXDP(v, w.foreignXDP, link.XDPDriverMode)
}

func (w *world) setForeignTC(v Veth, attached bool) error {
	hook := w.node.HostHook(v.Peer)
	if !attached {
		return removeTC(hook, func(id ebpf.ProgramID) bool { return id == w.foreignTCID })
	}
	var err error
	if HaveTCX() && !w.opts.ClsBPF && (w.current == nil || w.current.cfg.TCMode != kernel.TCClsBPF) {
		err = hook.AddTCX(w.foreignTC)
	} else {
		err = hook.AddFilter(w.foreignTC, 1, unix.ETH_P_ALL) // the newest of a priority runs first
	}
	if errors.Is(err, unix.EEXIST) {
		return nil
	}
	return err
}
