package xdp

import (
	"fmt"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel/internal/bpflink"
	"github.com/podenroll/podenroll/backend/kernel/internal/failure"
	"github.com/podenroll/podenroll/backend/kernel/internal/hook"
	"github.com/podenroll/podenroll/backend/kernel/internal/programs"
)

// errLinkNotFound passes by itself when the link was about to die, as it is just
// after its pin was removed.
var errLinkNotFound = fmt.Errorf("a link without a pin holds the XDP hook: %w", unix.EBUSY)

// withUnpinnedLink calls use with the link that holds the hook, which runs a
// program of ours and has no pin that we can see.
//
// The kernel tells a link's interface index and not its namespace, and most pods
// have the same index and program. So unless the link is remembered, it is found by trial:
//  1. List the candidates: the links with that index and program, and no pin.
//  2. Load a stand-in that only jumps to the program.
//  3. Switch the candidates to it, one by one, until it shows on this interface.
//  4. Switch them all back.
//
// No packet of any pod is judged differently meanwhile.
func (d *Driver) withUnpinnedLink(h hook.Hook, use func(bpflink.Link) error) error {
	d.searching.Lock()
	defer d.searching.Unlock()
	// What was last seen here may have been the stand-in of another pod's search.
	id, err := readAttachedID(h)
	if err != nil {
		return err
	}
	found, err := d.Programs.Identify(id)
	if !found.Ours {
		return backend.Join(err, errLinkNotFound)
	}
	if remembered := d.openRemembered(h, id); remembered.Attached() {
		defer remembered.Close()
		return use(remembered)
	}
	pinned, err := d.Pins.PinnedLinkIDs(h.Pin())
	if err != nil {
		return err
	}
	candidates, err := bpflink.OpenXDP(h.Interface.Index, id, pinned)
	if err != nil {
		return err
	}
	defer bpflink.CloseAll(candidates)
	if len(candidates) == 0 {
		return errLinkNotFound
	}
	holder, err := d.findHolder(h, candidates, id)
	if err != nil {
		return err
	}
	return use(holder)
}

// openRemembered returns the link that last had the hook's pin, if it passes the test that a
// pinned one must: it has the hook's index, and the program id. Otherwise the Link is zero.
func (d *Driver) openRemembered(h hook.Hook, id ebpf.ProgramID) bpflink.Link {
	last := d.LastPinnedAt(h.Ledger.PathOf(h.Pin()))
	if last == 0 {
		return bpflink.Link{}
	}
	remembered, err := bpflink.OpenByID(last)
	if err != nil || remembered.Index != h.Interface.Index || remembered.Program != id {
		remembered.Close()
		return bpflink.Link{} // the trial meets any error that matters
	}
	return remembered
}

// findHolder does steps 2 to 4, for candidates that run the program id.
func (d *Driver) findHolder(h hook.Hook, candidates []bpflink.Link, id ebpf.ProgramID) (bpflink.Link, error) {
	original, err := ebpf.NewProgramFromID(id)
	if err != nil {
		return bpflink.Link{}, failure.During("open the attached XDP program", err)
	}
	defer original.Close()
	standIn, err := d.LoadStandIn(original)
	if err != nil {
		return bpflink.Link{}, failure.During("load a stand-in for the attached XDP program", err)
	}
	defer standIn.Close()

	trial := trial{original: original, standIn: standIn}
	holder, err := trial.run(h, candidates)
	if undoErr := trial.undo(); undoErr != nil {
		// A link may still run the stand-in, which then needs its pin.
		return holder, backend.Join(err, undoErr)
	}
	return holder, backend.Join(err, d.Pins.UnpinProgram(standIn.ID))
}

// trial switches links from a program to its stand-in, and back.
type trial struct {
	original *ebpf.Program
	standIn  *programs.Program
	switched []bpflink.Link
}

// run returns the candidate whose switch shows on the hook.
func (t *trial) run(h hook.Hook, candidates []bpflink.Link) (bpflink.Link, error) {
	for _, candidate := range candidates {
		if err := candidate.Swap(t.original, t.standIn.Program); err != nil {
			return bpflink.Link{}, err
		}
		t.switched = append(t.switched, candidate)
		attached, err := readAttachedID(h)
		if err != nil {
			return bpflink.Link{}, err
		}
		if attached == t.standIn.ID {
			return candidate, nil
		}
	}
	return bpflink.Link{}, errLinkNotFound
}

func (t *trial) undo() error {
	var errs []error
	for _, candidate := range t.switched {
		errs = append(errs, candidate.Swap(t.standIn.Program, t.original))
	}
	return backend.Join(errs...)
}
