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

// programNames remembers the names of programs, which never change.
type programNames struct {
	mu    sync.Mutex
	names map[ebpf.ProgramID]string
}

// lookup returns a program's name, which is empty if it has been unloaded.
func (p *programNames) lookup(id ebpf.ProgramID) (string, error) {
	const limit = 4096 // some CNIs load a program for each pod
	p.mu.Lock()
	defer p.mu.Unlock()
	if name, ok := p.names[id]; ok {
		return name, nil
	}
	prog, err := ebpf.NewProgramFromID(id)
	if errors.Is(err, os.ErrNotExist) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	defer release(prog)
	info, err := prog.Info()
	if err != nil {
		return "", err
	}
	if p.names == nil || len(p.names) >= limit {
		p.names = map[ebpf.ProgramID]string{}
	}
	p.names[id] = info.Name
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
	name, err := b.names.lookup(id)
	if err != nil {
		return backend.Program{}, false, during("identify an attached program", err)
	}
	ours = b.store.knows(id) || slices.ContainsFunc(b.cfg.TakeOver, func(given string) bool {
		// The kernel cuts a name short, unless the program has BTF.
		const cut = unix.BPF_OBJ_NAME_LEN - 1
		return name == given || len(name) == cut && strings.HasPrefix(given, name) ||
			len(given) == cut && strings.HasPrefix(name, given)
	})
	return backend.Program{ID: uint32(id), Name: name}, ours, nil
}

// release closes a BPF object, which can fail only if it is closed already.
func release(object interface{ Close() error }) { _ = object.Close() }
