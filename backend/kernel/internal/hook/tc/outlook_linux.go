package tc

import (
	"errors"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/podenroll/podenroll/backend/kernel/internal/hook"
	"github.com/podenroll/podenroll/backend/kernel/internal/hook/tcx"
)

// Outlook is how a hook would stand after Ensure.
type Outlook struct {
	// Observation has Mode, Ahead and Redirector filled in.
	hook.Observation
	// Obstacle is why Ensure would fail, or nil.
	Obstacle error
	// AddsQdisc tells that the interface would get a clsact qdisc.
	AddsQdisc bool
	// ForeignOnNetkit tells that its netkit hook runs someone else's program.
	ForeignOnNetkit bool
	// FallsBehind tells that a later part, which now runs after ours, would run before it.
	FallsBehind bool
}

// Foresee tells what Ensure would come to. It changes nothing.
func (d *Driver) Foresee(h hook.Hook) (Outlook, error) {
	mode := d.modeOf(h)
	found, err := d.list(h, mode == ModeClsBPF)
	if err != nil {
		return Outlook{}, err
	}
	var outlook Outlook
	outlook.Mode = string(mode)
	outlook.ForeignOnNetkit = slices.ContainsFunc(found.netkit, func(a tcx.Attachment) bool { return !a.Ours && !a.Sibling })
	ahead := d.staysAhead(h, found, mode).members()
	noteAhead(&outlook.Observation, ahead)
	outlook.FallsBehind = fallsBehind(h, found.members(), ahead)
	if mode != ModeClsBPF {
		return outlook, nil
	}
	qdisc, err := d.ClsBPF.Qdisc(h)
	if err != nil && !errors.Is(err, unix.ENODEV) {
		return Outlook{}, err
	}
	outlook.AddsQdisc = qdisc == ""
	outlook.Obstacle = d.ClsBPF.Obstacle(h, found.filters, qdisc)
	return outlook, nil
}

func fallsBehind(h hook.Hook, now, ahead []member) bool {
	// A sibling that has the wanted program waits for this part, which so must not wait in turn.
	if h.Want == nil || slices.ContainsFunc(now, func(m member) bool { return m.Sibling && m.Is(h.Want) }) {
		return false
	}
	own := slices.IndexFunc(now, isOurs)
	return own >= 0 && slices.ContainsFunc(now[own:], func(m member) bool {
		return h.RunsBefore(m.Found) && slices.Contains(ahead, m)
	})
}

// staysAhead returns the part of a chain that runs before a program which Ensure
// attaches by the given mechanism.
func (d *Driver) staysAhead(h hook.Hook, c chain, mode Mode) chain {
	if mode == ModeNetkit {
		return chain{netkit: d.TCX.Ahead(h, c.netkit)}
	}
	if mode == ModeTCX {
		return chain{netkit: c.netkit, tcx: d.TCX.Ahead(h, c.tcx)}
	}
	return chain{netkit: c.netkit, tcx: c.tcx, filters: d.ClsBPF.Ahead(h, c.filters)}
}
