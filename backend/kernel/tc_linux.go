package kernel

import (
	"errors"
	"slices"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"

	"github.com/podenroll/podenroll/backend"
)

// tcEntry is a TCX program or a filter on a TC hook.
type tcEntry struct {
	program backend.Program
	ours    bool
	// Of a TCX program. It is zero if no link attached it.
	link link.ID
	// Of a filter. It is nil for a TCX program.
	filter *filter
}

func (e tcEntry) runs(p *program) bool { return e.program.ID == uint32(p.id) }

// chain lists what runs on the hook, in order. Filters run after all of TCX.
func (h hook) chain(withFilters bool) ([]tcEntry, error) {
	chain, err := h.tcxPrograms()
	if err == nil && withFilters {
		var filters []tcEntry
		filters, err = h.filters()
		chain = append(chain, filters...)
	}
	if errors.Is(err, unix.ENODEV) {
		return nil, nil
	}
	return chain, err
}

func (h hook) lookTC() (seen sight, err error) {
	// A filter of ours gets a record before a link gets a pin, so a pin alone
	// spares the search for filters.
	pinAlone := h.has(h.pin()) && !h.has(h.netlinkRecord())
	chain, err := h.chain(h.b.cfg.TCMode == TCClsBPF || !pinAlone)
	isOurs := func(e tcEntry) bool { return e.ours }
	at := slices.IndexFunc(chain, isOurs)
	if at < 0 {
		return seen, err
	}
	first := chain[at]
	seen.ours, seen.Found, seen.condition = true, first.program, backend.Outdated
	for _, other := range chain[:at] {
		seen.Ahead = append(seen.Ahead, other.program)
	}
	mode, asConfigured := TCX, pinAlone
	if first.filter != nil {
		mode, asConfigured = TCClsBPF, h.fits(first.filter) && h.has(h.netlinkRecord()) && !h.has(h.pin())
	}
	seen.Mode = string(mode)
	if h.want != nil && first.runs(h.want) && mode == h.b.cfg.TCMode && asConfigured && !slices.ContainsFunc(chain[at+1:], isOurs) {
		seen.condition = backend.Current
	}
	return seen, nil
}

// convergeTC puts the wanted program in place before it removes any other of
// ours, so a packet may meet both, but never neither.
func (h hook) convergeTC() error {
	chain, err := h.chain(true)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(chain, func(e tcEntry) bool { return e.ours }) {
		if err := h.markForRemoval(); err != nil {
			return err
		}
	}
	if slices.ContainsFunc(chain, func(e tcEntry) bool { return e.ours && e.filter != nil }) {
		if err := h.record(h.netlinkRecord()); err != nil {
			return err
		}
	}
	useTCX := h.want != nil && h.b.cfg.TCMode == TCX
	useFilter := h.want != nil && !useTCX
	kept := -1
	if useTCX {
		kept, err = h.placeTCX(chain)
	} else if useFilter {
		kept, err = h.placeFilter(chain)
	}
	if err != nil {
		return err
	}
	for i, e := range chain {
		if e.ours && i != kept {
			if err := h.removeFromChain(e); err != nil {
				return err
			}
		}
	}
	if !useTCX {
		err = h.forget(h.pin())
	}
	if !useFilter && err == nil {
		err = h.forget(h.netlinkRecord())
	}
	return err
}

func (h hook) removeFromChain(e tcEntry) (err error) {
	if e.filter != nil {
		err = h.deleteFilter(*e.filter)
	} else {
		err = h.detachTCX(e)
	}
	if errors.Is(err, unix.ENODEV) || errors.Is(err, unix.ENOENT) {
		return nil
	}
	return err
}

// haveTCX asks the kernel about loopback, which every namespace has.
func haveTCX() (bool, error) {
	_, err := link.QueryPrograms(link.QueryOptions{Target: 1, Attach: ebpf.AttachTCXIngress})
	if errors.Is(err, unix.EINVAL) || errors.Is(err, ebpf.ErrNotSupported) {
		return false, nil
	}
	return err == nil, during("probe for TCX", err)
}

func (h hook) tcxType() ebpf.AttachType {
	if points[h.point].egress {
		return ebpf.AttachTCXEgress
	}
	return ebpf.AttachTCXIngress
}

func (h hook) tcxPrograms() ([]tcEntry, error) {
	if !h.b.haveTCX {
		return nil, nil
	}
	ns, index := h.target()
	var result *link.QueryResult
	err := ns.run(func() (err error) {
		for range 10 {
			result, err = link.QueryPrograms(link.QueryOptions{Target: index, Attach: h.tcxType()})
			if !errors.Is(err, unix.ENOSPC) { // a program came between counting and listing
				break
			}
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	chain := make([]tcEntry, len(result.Programs))
	for i, attached := range result.Programs {
		chain[i].link, _ = attached.LinkID()
		if chain[i].program, chain[i].ours, err = h.b.identify(attached.ID); err != nil {
			return nil, err
		}
	}
	return chain, nil
}

// placeTCX leaves the wanted program in a pinned link. It returns that link's
// place in chain, or -1 if it is new.
func (h hook) placeTCX(chain []tcEntry) (int, error) {
	pinned, err := h.pinned()
	if err != nil {
		return -1, err
	}
	defer pinned.close()
	// The kernel allows a program once on a hook, so a link that runs ours already
	// is the one to keep. Next comes the pinned one, whatever it runs.
	kept := slices.IndexFunc(chain, func(e tcEntry) bool { return e.link != 0 && e.runs(h.want) })
	if kept < 0 {
		kept = slices.IndexFunc(chain, func(e tcEntry) bool { return e.link != 0 && e.link == pinned.id })
	}
	if kept < 0 {
		kept = slices.IndexFunc(chain, func(e tcEntry) bool { return e.link != 0 && e.ours })
	}
	if kept < 0 {
		return -1, h.newTCXLink()
	}
	if chain[kept].link == pinned.id {
		return kept, pinned.switchTo(h.want)
	}
	adopted, err := openByID(chain[kept].link)
	if err != nil {
		return -1, err
	}
	defer adopted.close()
	if adopted.index == 0 {
		return -1, h.newTCXLink()
	}
	if err := h.keep(adopted.Link); err != nil {
		return -1, err
	}
	return kept, adopted.switchTo(h.want)
}

func (h hook) newTCXLink() error {
	ns, index := h.target()
	anchor := link.Head()
	if h.b.cfg.TCXLast {
		anchor = link.Tail()
	}
	var l link.Link
	err := ns.run(func() (err error) {
		l, err = link.AttachTCX(link.TCXOptions{Interface: index, Program: h.want.Program, Attach: h.tcxType(), Anchor: anchor})
		return err
	})
	if err != nil {
		return err
	}
	defer release(l)
	return h.keep(l)
}

func (h hook) detachTCX(e tcEntry) error {
	if e.link != 0 {
		l, err := openByID(e.link)
		if err != nil {
			return err
		}
		defer l.close()
		return l.detach()
	}
	prog, err := ebpf.NewProgramFromID(ebpf.ProgramID(e.program.ID))
	if err != nil {
		return err
	}
	defer release(prog)
	ns, index := h.target()
	return ns.run(func() error {
		return link.RawDetachProgram(link.RawDetachProgramOptions{Target: index, Program: prog, Attach: h.tcxType()})
	})
}
