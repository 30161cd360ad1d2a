package programs

import (
	"errors"
	"os"
	"sync"

	"github.com/cilium/ebpf"
)

// cacheLimit bounds a factCache, since some CNIs load a program for each pod.
const cacheLimit = 4096

// factCache remembers something about programs that does not change.
type factCache[T string | claim] struct {
	mu    sync.Mutex
	facts map[ebpf.ProgramID]T
}

// get returns the fact, which is zero if the program has been unloaded.
func (c *factCache[T]) get(id ebpf.ProgramID, read func(*ebpf.Program) (T, error)) (T, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if fact, ok := c.facts[id]; ok {
		return fact, nil
	}
	var none T
	prog, err := ebpf.NewProgramFromID(id)
	if errors.Is(err, os.ErrNotExist) {
		return none, nil
	}
	if err != nil {
		return none, err
	}
	defer prog.Close()
	fact, err := read(prog)
	if err != nil {
		return none, err
	}
	c.put(id, fact)
	return fact, nil
}

func (c *factCache[T]) put(id ebpf.ProgramID, fact T) {
	if c.facts == nil || len(c.facts) >= cacheLimit {
		c.facts = map[ebpf.ProgramID]T{}
	}
	c.facts[id] = fact
}
