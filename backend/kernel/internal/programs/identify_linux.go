package programs

import (
	"errors"
	"os"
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
	// Sibling takes the place of Ours where a driver finds it to be that of another of the
	// daemon's parts. Part is then that one's name, which is empty for the built-in one.
	Sibling bool
	Part    string

	// tag is set only for an observer.
	tag string
}

// Is reports whether f is this very load of p or, to an observer, has the same code.
func (f Found) Is(p *Program) bool { return f.ID == uint32(p.ID) || f.tag != "" && f.tag == p.Tag }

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
	// ByTag is for an observer, whose loads are not those on the hooks.
	ByTag bool

	tags   factCache[string]
	names  factCache[string]
	claims factCache[claim]
}

// Identify names a program, and tells whether it is ours.
func (i *Identifier) Identify(id ebpf.ProgramID) (Found, error) {
	found, err := i.identify(id)
	if err == nil && found.Ours && i.ByTag {
		found.tag, err = i.tags.get(id, readTag)
	}
	return found, failure.During("identify an attached program", err)
}

func (i *Identifier) identify(id ebpf.ProgramID) (Found, error) {
	for _, p := range i.Current {
		if p.ID == id {
			return Found{Program: p.Describe(), Ours: true}, nil
		}
	}
	name, err := i.names.get(id, readName)
	if err != nil {
		return Found{}, err
	}
	program := backend.Program{ID: uint32(id), Name: name}
	if i.HeldBefore(id) {
		return Found{Program: program, Ours: true}, nil
	}
	// A daemon claims a program before it attaches it, so the answer for one that
	// was found on a hook does not change.
	claimed, err := i.claims.get(id, i.readClaim)
	if err != nil {
		return Found{Program: program}, err
	}
	listed := slices.ContainsFunc(i.TakeOver, func(listed string) bool { return sameName(name, listed) })
	return Found{Program: program, Ours: claimed == claimedByUs || claimed == unclaimed && listed}, nil
}

// claim is what a program's owner maps say.
type claim uint8

const (
	unclaimed claim = iota
	claimedByUs
	claimedByOthers
)

func (i *Identifier) readClaim(prog *ebpf.Program) (claim, error) {
	known, err := owners(prog)
	switch {
	case errors.Is(err, os.ErrPermission):
		return claimedByOthers, nil // a security module keeps us from its maps
	case slices.Contains(known, i.Owner):
		return claimedByUs, nil
	case len(known) > 0:
		return claimedByOthers, nil
	}
	return unclaimed, err
}

// AnyStray reports whether a program is loaded that only its owner map shows to be
// ours, as after a new mount has hidden the pin folder.
func (i *Identifier) AnyStray() (bool, error) {
	const what = "search for programs of earlier daemons"
	for id := ebpf.ProgramID(0); ; {
		var err error
		id, err = ebpf.ProgramGetNextID(id)
		if errors.Is(err, os.ErrNotExist) {
			return false, nil
		}
		if err != nil {
			return false, failure.During(what, err)
		}
		if !i.HeldBefore(id) && i.carriesOurClaim(id) {
			return true, nil
		}
	}
}

// carriesOurClaim passes over a program that cannot be read, and caches nothing: this
// one may be on no hook yet, and about to be claimed.
func (i *Identifier) carriesOurClaim(id ebpf.ProgramID) bool {
	prog, err := ebpf.NewProgramFromID(id)
	if err != nil {
		return false
	}
	defer prog.Close()
	if prog.Type() != ebpf.XDP && prog.Type() != ebpf.SchedCLS {
		return false
	}
	claimed, _ := i.readClaim(prog)
	return claimed == claimedByUs
}

func readName(prog *ebpf.Program) (string, error) {
	info, err := prog.Info()
	if err != nil {
		return "", err
	}
	return info.Name, nil
}

func readTag(prog *ebpf.Program) (string, error) {
	info, err := prog.Info()
	if err != nil {
		return "", err
	}
	return info.Tag, nil
}

// sameName allows for the kernel, which cuts a name short unless the program has
// BTF.
func sameName(a, b string) bool { return a == b || isCutFrom(a, b) || isCutFrom(b, a) }

func isCutFrom(short, long string) bool {
	return len(short) == unix.BPF_OBJ_NAME_LEN-1 && strings.HasPrefix(long, short)
}
