package neighbours

import (
	"errors"
	"os"
	"sync"
	"time"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel/internal/failure"
	"github.com/podenroll/podenroll/backend/kernel/internal/netns"
	"github.com/podenroll/podenroll/backend/kernel/internal/programs"
	"github.com/podenroll/podenroll/backend/kernel/internal/rtnl"
)

// Survey reads the host's hooks, once for many pods. Its methods may be called
// concurrently.
type Survey struct {
	Host         *netns.Netns
	Programs     *programs.Identifier
	KernelHasTCX bool

	mu    sync.Mutex
	last  Findings
	taken time.Time
	// newest is the highest ID that a program had then.
	newest ebpf.ProgramID
}

// Findings is what a survey has found. Nobody may change it.
//
// It does not tell whether a program calls a redirect helper: the kernel hides which
// helpers a program calls from all who may not see kernel addresses.
type Findings struct {
	// Any is one program of someone else's, or zero if there is none.
	Any backend.Program
	// XDP has those on XDP hooks, by the index of the interface.
	XDP map[int]backend.Program
}

// maxAge is for how long findings stand while no program is loaded.
const maxAge = 5 * time.Second

// Findings returns what the host runs. A program that was loaded before the last
// survey, and attached after it, is missed for up to maxAge.
func (s *Survey) Findings() (Findings, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	newest, err := newestProgram(s.newest)
	if err == nil && (newest != s.newest || time.Since(s.taken) > maxAge) {
		err = s.take(newest)
	}
	return s.last, failure.During("look for other programs on the host", err)
}

// newestProgram returns the highest ID of a loaded program, or from if that is higher.
func newestProgram(from ebpf.ProgramID) (ebpf.ProgramID, error) {
	for {
		next, err := ebpf.ProgramGetNextID(from)
		if errors.Is(err, os.ErrNotExist) {
			return from, nil
		}
		if err != nil {
			return 0, err
		}
		from = next
	}
}

func (s *Survey) take(newest ebpf.ProgramID) error {
	began := time.Now()
	interfaces, err := s.Host.Route.Interfaces()
	if err != nil {
		return err
	}
	found := Findings{XDP: map[int]backend.Program{}}
	for i := range interfaces {
		if err := s.add(&found, &interfaces[i]); err != nil && !errors.Is(err, unix.ENODEV) {
			return err
		}
	}
	s.last, s.taken, s.newest = found, began, newest
	return nil
}

func (s *Survey) add(found *Findings, on *rtnl.Interface) error {
	xdp, err := s.firstForeign([]ebpf.ProgramID{ebpf.ProgramID(on.XDP.Program)})
	if xdp.ID != 0 {
		found.XDP[on.Index] = xdp
		found.Any = xdp
	}
	if err != nil || found.Any.ID != 0 {
		return err
	}
	ids, err := s.tcPrograms(on)
	if err != nil {
		return err
	}
	found.Any, err = s.firstForeign(ids)
	return err
}

func (s *Survey) firstForeign(ids []ebpf.ProgramID) (backend.Program, error) {
	for _, id := range ids {
		if id == 0 {
			continue
		}
		found, err := s.Programs.Identify(id)
		if err != nil || !found.Ours {
			return found.Program, err
		}
	}
	return backend.Program{}, nil
}

// tcPrograms lists the programs on all TC hooks of an interface. A filter without a
// program gives a zero.
func (s *Survey) tcPrograms(on *rtnl.Interface) (ids []ebpf.ProgramID, err error) {
	for _, egress := range [...]bool{false, true} {
		filters, err := s.Host.Route.Filters(rtnl.TCHook{Index: on.Index, Egress: egress})
		if err != nil {
			return nil, err
		}
		for _, f := range filters {
			ids = append(ids, ebpf.ProgramID(f.Program))
		}
	}
	var hooks []ebpf.AttachType
	if s.KernelHasTCX {
		hooks = append(hooks, ebpf.AttachTCXIngress, ebpf.AttachTCXEgress)
	}
	if on.Netkit.Primary {
		hooks = append(hooks, ebpf.AttachNetkitPrimary, ebpf.AttachNetkitPeer)
	}
	err = s.Host.Run(func() error {
		for _, hook := range hooks {
			linked, err := programs.Query(on.Index, hook)
			if err != nil {
				return err
			}
			for _, p := range linked {
				ids = append(ids, p.ID)
			}
		}
		return nil
	})
	return ids, err
}
