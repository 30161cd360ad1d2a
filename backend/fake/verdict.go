package fake

import (
	"fmt"

	"github.com/podenroll/podenroll/backend"
)

// Config is the part of a daemon's configuration that shows in its reports. The zero
// Config is the kernel backend's default on Linux 6.6 or later.
type Config struct {
	// GenericXDP attaches XDP in the mode "generic", and not "driver". An attachment that
	// exists keeps its mode.
	GenericXDP bool
	// ClsBPF attaches TC programs, foreign ones too, as "cls_bpf" filters, and not as
	// "tcx" links. An attachment of the other kind is Outdated. Filters run after all
	// links, and outlive [Kernel.WipePins].
	ClsBPF bool
	// Strict fails a pod whose hook is [backend.Doubtful], as if it were Bypassed.
	Strict bool
	// EndsChain has the TC program return TC_ACT_OK, so that foreign programs behind it
	// are in [backend.Hook.Skipped].
	EndsChain bool
}

// Configure sets the Config of the daemons that start from now on.
func (k *Kernel) Configure(config Config) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.config = config
}

// The values of [backend.Hook.Mode].
const (
	modeDriver  = "driver"
	modeGeneric = "generic"
	modeTCX     = "tcx"
	modeClsBPF  = "cls_bpf"
)

// modeOf returns the mode of a new attachment.
func (c Config) modeOf(part backend.Part) string {
	switch {
	case part == backend.XDP && c.GenericXDP:
		return modeGeneric
	case part == backend.XDP:
		return modeDriver
	case c.ClsBPF:
		return modeClsBPF
	}
	return modeTCX
}

// accepts reports whether an attachment may keep its mode.
func (c Config) accepts(l *link, part backend.Part) bool {
	return part == backend.XDP || l.mode == c.modeOf(part)
}

// refuses reports whether a verdict fails the pod.
func (c Config) refuses(verdict backend.Verdict) bool {
	return verdict == backend.Bypassed || verdict == backend.Doubtful && c.Strict
}

// SetBypassed makes packets get past one hook, [backend.XDP] or [backend.TC], on each
// interface that the pod's sandbox has now, as behind a filter that redirects them.
// Cause becomes [backend.Hook.Cause], and an empty one ends the bypass.
//
// [Kernel.Truth] goes on telling what is attached, and [Kernel.Probe] fails.
func (k *Kernel) SetBypassed(uid string, part backend.Part, cause string) error {
	if part != backend.XDP && part != backend.TC {
		return fmt.Errorf("packets bypass xdp or tc, not %v", part)
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	ns := k.byUID[uid]
	if ns == nil {
		return fmt.Errorf("bypass a hook of %q: %w", uid, backend.ErrNoSandbox)
	}
	for _, iface := range ns.interfaces {
		iface.hook(part).bypass = cause
	}
	return nil
}

// judge gives the verdict on a hook that runs a program of ours.
func (k *Kernel) judge(h *hook, part backend.Part) (backend.Verdict, string) {
	switch {
	case h.bypass != "":
		return backend.Bypassed, h.bypass
	case h.links[0].foreign():
		return backend.Doubtful, `"foreign" runs ahead of ours, and could end the chain`
	case part == backend.XDP && len(k.foreignOnHost) > 0:
		return backend.Doubtful, `"foreign" runs on the host, and could redirect packets past this hook`
	}
	return backend.Covered, ""
}

// checkVerdict fails if the daemon refuses a hook that runs its program.
func (d *daemon) checkVerdict(h *hook, part backend.Part) error {
	switch verdict, cause := d.kernel.judge(h, part); {
	case verdict == backend.Bypassed:
		return fmt.Errorf("%w: %s", backend.ErrBypassed, cause)
	case d.config.refuses(verdict):
		return fmt.Errorf("under Strict, a doubt counts as if %w: %s", backend.ErrBypassed, cause)
	}
	return nil
}
