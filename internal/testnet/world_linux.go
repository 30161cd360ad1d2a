package testnet

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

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
	node    *Node
	pinPath string
	pods    map[string]*Pod
	sandboxes
	// cookies has each pod's sandboxes that may still have something of ours.
	cookies map[string][]uint64

	control *ebpf.Map
	loads   map[string]*Programs
	names   map[ebpf.ProgramID]string
	current *Programs
	daemon  *kernel.Backend

	foreignXDP, foreignTC     *ebpf.Program
	foreignXDPID, foreignTCID ebpf.ProgramID
	// newest is the program of hostChanged, or nil while the host has had no foreign one.
	newest *ebpf.Program
}

// NewWorld returns a World on the real kernel, whose daemons use package kernel.
// The process must be isolated.
func NewWorld(opts Options) (backend.World, error) {
	node, err := NewNode()
	if err != nil {
		return nil, err
	}
	w := &world{opts: opts, node: node, pinPath: filepath.Join(node.BPFFS, "daemon")}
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
	w.loads = map[string]*Programs{}
	w.names = map[ebpf.ProgramID]string{}
	w.current = nil
	w.control, err = NewControlMap(1 << 17)
	return errors.Join(err, w.reset())
}

func (w *world) halt() error {
	errs := []error{w.Crash(), w.control.Close()}
	for _, programs := range w.loads {
		errs = append(errs, programs.Close())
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
	if err := w.Crash(); err != nil {
		return nil, err
	}
	if w.loads[program] == nil {
		tcPass := int32(tcNext)
		if w.opts.EndsChain {
			tcPass = tcOK
		}
		programs, err := loadPrograms(tcPass)
		if err != nil {
			return nil, err
		}
		w.loads[program] = programs
		w.names[programs.XDPID] = program
		w.names[programs.TCID] = program
	}
	w.current = w.loads[program]
	cfg := kernel.Config{
		PinPath: w.pinPath, XDP: w.current.XDP, TC: w.current.TC, ControlMap: w.control, Strict: w.opts.Strict,
		Resolvers: []kernel.Resolver{kernel.FromPath(), kernel.FromProc(w.proc), kernel.FromNetnsDirs(w.node.NetnsDir)},
	}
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
	var err error
	w.daemon, err = kernel.New(cfg)
	if err != nil {
		return nil, err
	}
	return w.daemon, nil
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
	defer func() { w.daemon = nil }()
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
		} else {
			errs = append(errs, w.removeTC(v, w.ours))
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
	return detach(link.LoadPinnedLink(fmt.Sprintf("%s/xdp-%d", w.marker(p.UID, p.Cookie), v.Index), nil))
}

func (w *world) removeTC(v Veth, match func(ebpf.ProgramID) bool) error {
	hook := w.node.HostHook(v.Peer)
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
	if !attached {
		return w.removeTC(v, func(id ebpf.ProgramID) bool { return id == w.foreignTCID })
	}
	hook := w.node.HostHook(v.Peer)
	var err error
	if HaveTCX() && !w.opts.ClsBPF {
		err = hook.AddTCX(w.foreignTC)
	} else {
		err = hook.AddFilter(w.foreignTC, 1, unix.ETH_P_ALL) // the newest of a priority runs first
	}
	if errors.Is(err, unix.EEXIST) {
		return nil
	}
	return err
}
