package programs

import (
	"slices"
	"strings"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel/internal/failure"
)

// Found is a program that was found on a hook.
type Found struct {
	backend.Program
	// Ours tells that it is the daemon's, of any age, and so may be replaced.
	Ours bool
}

// Is reports whether f is this very load of p.
func (f Found) Is(p *Program) bool { return f.ID == uint32(p.ID) }

// Identifier tells the daemon's programs from other people's. Its methods may be
// called concurrently.
type Identifier struct {
	// Current has the programs of this start.
	Current []*Program
	// HeldBefore reports whether a daemon on the pin folder has held a program.
	HeldBefore func(ebpf.ProgramID) bool
	// TakeOver has the names of further programs that count as the daemon's.
	TakeOver []string
	// Owner is what the daemon gives to [Program.Claim].
	Owner uint64

	names           factCache[string]
	claimedByOthers factCache[bool]
}

// Identify names a program, and tells whether it is ours.
func (i *Identifier) Identify(id ebpf.ProgramID) (Found, error) {
	const what = "identify an attached program"
	for _, p := range i.Current {
		if p.ID == id {
			return Found{Program: p.Describe(), Ours: true}, nil
		}
	}
	name, err := i.names.get(id, readName)
	if err != nil {
		return Found{}, failure.During(what, err)
	}
	program := backend.Program{ID: uint32(id), Name: name}
	if i.HeldBefore(id) {
		return Found{Program: program, Ours: true}, nil
	}
	if !slices.ContainsFunc(i.TakeOver, func(listed string) bool { return sameName(name, listed) }) {
		return Found{Program: program}, nil
	}
	// A daemon claims a program before it attaches it, so the answer for one that
	// was found on a hook does not change.
	claimedByOthers, err := i.claimedByOthers.get(id, i.onlyOthersClaim)
	if err != nil {
		return Found{Program: program}, failure.During(what, err)
	}
	return Found{Program: program, Ours: !claimedByOthers}, nil
}

func (i *Identifier) onlyOthersClaim(prog *ebpf.Program) (bool, error) {
	known, err := owners(prog)
	return len(known) > 0 && !slices.Contains(known, i.Owner), err
}

func readName(prog *ebpf.Program) (string, error) {
	info, err := prog.Info()
	if err != nil {
		return "", err
	}
	return info.Name, nil
}

// sameName allows for the kernel, which cuts a name short unless the program has
// BTF.
func sameName(a, b string) bool { return a == b || isCutFrom(a, b) || isCutFrom(b, a) }

func isCutFrom(short, long string) bool {
	return len(short) == unix.BPF_OBJ_NAME_LEN-1 && strings.HasPrefix(long, short)
}
