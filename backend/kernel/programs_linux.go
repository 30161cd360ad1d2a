package kernel

import (
	"errors"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/podenroll/podenroll/backend"
)

// program is one of the daemon's programs.
type program struct {
	*ebpf.Program
	id   ebpf.ProgramID
	name string
}

// holdProgram takes a reference of our own to prog.
func holdProgram(prog *ebpf.Program) (*program, error) {
	info, err := prog.Info()
	if err != nil {
		return nil, err
	}
	id, _ := info.ID()
	clone, err := prog.Clone()
	if err != nil {
		return nil, err
	}
	return &program{clone, id, info.Name}, nil
}

// programFacts remembers something about programs that does not change.
type programFacts[T string | bool] struct {
	mu    sync.Mutex
	facts map[ebpf.ProgramID]T
}

// get returns the fact, which is zero if the program has been unloaded.
func (p *programFacts[T]) get(id ebpf.ProgramID, read func(*ebpf.Program) (T, error)) (fact T, err error) {
	const limit = 4096 // some CNIs load a program for each pod
	p.mu.Lock()
	defer p.mu.Unlock()
	if known, ok := p.facts[id]; ok {
		return known, nil
	}
	prog, err := ebpf.NewProgramFromID(id)
	if errors.Is(err, os.ErrNotExist) {
		return fact, nil
	} else if err != nil {
		return fact, err
	}
	defer release(prog)
	if fact, err = read(prog); err != nil {
		return fact, err
	}
	if p.facts == nil || len(p.facts) >= limit {
		p.facts = map[ebpf.ProgramID]T{}
	}
	p.facts[id] = fact
	return fact, nil
}

func programName(prog *ebpf.Program) (string, error) {
	info, err := prog.Info()
	if err != nil {
		return "", err
	}
	return info.Name, nil
}

// identify names a program that was found on a hook, and tells whether it is
// the daemon's, of any age.
func (b *Backend) identify(id ebpf.ProgramID) (found backend.Program, ours bool, err error) {
	for _, p := range b.programs {
		if p != nil && p.id == id {
			return backend.Program{ID: uint32(id), Name: p.name}, true, nil
		}
	}
	name, err := b.names.get(id, programName)
	if err != nil {
		return backend.Program{}, false, during("identify an attached program", err)
	}
	found = backend.Program{ID: uint32(id), Name: name}
	if b.store.knows(id) {
		return found, true, nil
	}
	listed := slices.ContainsFunc(b.cfg.TakeOver, func(given string) bool {
		// The kernel cuts a name short, unless the program has BTF.
		const cut = unix.BPF_OBJ_NAME_LEN - 1
		return name == given || len(name) == cut && strings.HasPrefix(given, name) ||
			len(given) == cut && strings.HasPrefix(name, given)
	})
	if !listed {
		return found, false, nil
	}
	others, err := b.claimedByAnother(id)
	return found, !others && err == nil, during("identify an attached program", err)
}

// release closes a BPF object, which can fail only if it is closed already.
func release(object interface{ Close() error }) { _ = object.Close() }
