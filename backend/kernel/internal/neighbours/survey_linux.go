package neighbours

import (
	"errors"
	"fmt"
	"os"
	"slices"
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
	// Redirector is the name of an interface with a filter that redirects packets, or "".
	// It is looked for only while Any is zero. An ifb as the target does not count, since
	// that hands a packet back as it was.
	Redirector string
}

// PastGenericXDP tells what on the host could redirect a packet, which then skips
// generic XDP. It returns "" if nothing could.
func (f Findings) PastGenericXDP() string {
	switch {
	case f.Any.ID != 0:
		return fmt.Sprintf("%q runs on the host", f.Any.Name)
	case f.Redirector != "":
		return fmt.Sprintf("a mirred filter is on the host's %q", f.Redirector)
	}
	return ""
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
	// One list of qdiscs costs far less than two of filters for each pod.
	filterless, err := s.Host.Route.Filterless()
	if err != nil {
		return err
	}
	found := Findings{XDP: map[int]backend.Program{}}
	for i := range interfaces {
		if err := s.add(&found, &interfaces[i], interfaces, filterless[interfaces[i].Index]); err != nil && !errors.Is(err, unix.ENODEV) {
			return err
		}
	}
	s.last, s.taken, s.newest = found, began, newest
	return nil
}

func (s *Survey) add(found *Findings, on *rtnl.Interface, all []rtnl.Interface, filterless bool) error {
	xdp, err := s.firstForeign([]ebpf.ProgramID{ebpf.ProgramID(on.XDP.Program)})
	if xdp.ID != 0 {
		found.XDP[on.Index] = xdp
		found.Any = xdp
	}
	if err != nil || found.Any.ID != 0 {
		return err
	}
	ids, err := s.linkedPrograms(on)
	if err != nil {
		return err
	}
	for _, egress := range [...]bool{false, true} {
		if filterless {
			break
		}
		filters, err := s.Host.Route.Filters(rtnl.TCHook{Index: on.Index, Egress: egress})
		if err != nil {
			return err
		}
		for _, f := range filters {
			ids = append(ids, ebpf.ProgramID(f.Program))
			if f.Redirects && !isIFB(f.RedirectsTo, all) {
				found.Redirector = on.Name
			}
		}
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

func isIFB(index int, all []rtnl.Interface) bool {
	return slices.ContainsFunc(all, func(i rtnl.Interface) bool { return i.Index == index && i.Kind == rtnl.KindIFB })
}

// linkedPrograms lists the programs on an interface's TCX and netkit hooks.
func (s *Survey) linkedPrograms(on *rtnl.Interface) (ids []ebpf.ProgramID, err error) {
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
