// Package fake is a deterministic, simulated kernel for tests.
//
// A [Kernel] has network namespaces with interfaces, XDP and TC hooks, programs
// with IDs, pinned links and a control map. It outlives the daemons that
// [Kernel.Start] puts on it, and forgets everything on [Kernel.Reboot]. It needs
// no root and runs on every system.
//
// [Kernel.StartPlans] starts a daemon with plans and steps. [Kernel.Fail] and [Kernel.Hold] make the daemon's calls fail or hang.
// [Kernel.Configure] chooses modes, and [Kernel.SetForeign] and [Kernel.SetBypassed]
// change the hooks' verdicts.
package fake

import (
	"fmt"
	"net/netip"
	"sync"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/internal/plans"
)

// Kernel is a simulated node. It is safe for concurrent use.
type Kernel struct {
	mu sync.Mutex

	// Counters are never reset, so an identity from before a reboot matches
	// nothing after it.
	lastCookie, calls uint64
	lastProgramID     uint32

	setAside map[string]int // how often, by UID: it makes each path a new one

	byUID    map[string]*namespace // the runtime's view, which a Backend never reads
	byCookie cookieTable
	byPath   map[string]*namespace
	byIP     map[netip.Addr][]*namespace // oldest first

	loaded  map[string]*programs
	latest  *programs // of the last started daemon
	foreign *program
	control map[uint64]bool      // the control map, by cookie
	markers map[string][]*marker // the pin folder, by UID and then by cookie
	owners  map[uint64]string    // the markers again, by cookie
	// notes has the notes on steps, by UID.
	notes map[string][]plans.Note
	// foreignOnHost has the sandboxes, by cookie, whose peers run the foreign TC program.
	foreignOnHost map[uint64]bool

	config   Config
	opaque   bool
	capacity int
	unused   backend.Part // Control stands for none

	scratch []backend.Hook
	daemon  *daemon
	faults  []*Fault
	holds   []*hold
}

var _ backend.RuntimeWorld = (*Kernel)(nil)

// programs are one daemon's loaded XDP and TC programs.
type programs struct{ xdp, tc *program }

func (p *programs) of(part backend.Part) *program {
	if part == backend.XDP {
		return p.xdp
	}
	return p.tc
}

// NewKernel returns a node with no sandbox and no daemon.
func NewKernel() *Kernel {
	k := &Kernel{}
	k.boot()
	return k
}

func (k *Kernel) boot() {
	k.byUID, k.byCookie = map[string]*namespace{}, nil
	k.byPath, k.byIP = map[string]*namespace{}, map[netip.Addr][]*namespace{}
	k.loaded, k.control = map[string]*programs{}, map[uint64]bool{}
	k.markers, k.owners = map[string][]*marker{}, map[uint64]string{}
	k.notes = map[string][]plans.Note{}
	k.foreignOnHost = map[uint64]bool{}
	k.latest, k.daemon = &programs{}, nil
	k.foreign = k.load("foreign")
	k.foreign.foreign = true
}

func (k *Kernel) load(name string) *program {
	k.lastProgramID++
	return &program{Program: backend.Program{ID: k.lastProgramID, Name: name}}
}

// Start returns the Backend of a new daemon that holds the named program. The
// calls of any earlier daemon fail from now on. The error is always nil.
func (k *Kernel) Start(program string) (backend.Backend, error) {
	return k.start(program), nil
}

func (k *Kernel) start(program string) *daemon {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.loaded[program] == nil {
		k.loaded[program] = &programs{xdp: k.load(program), tc: k.load(program)}
	}
	k.latest = k.loaded[program]
	k.daemon = &daemon{kernel: k, programs: k.latest, config: k.config}
	return k.daemon
}

// Crash ends the daemon. What it has pinned stays.
func (k *Kernel) Crash() error {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.daemon = nil
	return nil
}

// Reboot ends the daemon and forgets every sandbox, program, pin and map entry.
// Faults and holds stay.
func (k *Kernel) Reboot() error {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.boot()
	return nil
}

// Close does nothing: a Kernel holds only memory.
func (k *Kernel) Close() error { return nil }

// AddInterface gives the pod's sandbox one more interface.
func (k *Kernel) AddInterface(uid string) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	ns := k.byUID[uid]
	if ns == nil {
		return fmt.Errorf("add an interface to %q: %w", uid, backend.ErrNoSandbox)
	}
	ns.addInterface()
	return nil
}
