package fake

import "github.com/podenroll/podenroll/backend"

// UseOpaqueControl makes control state something that daemons cannot read back,
// as with a daemon's own set and clear functions. Call it before [Kernel.Start].
func (k *Kernel) UseOpaqueControl() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.opaque = true
}

// LimitControlMap gives the control map room for so many entries, after which a
// new one fails with [backend.ErrMapFull]. Zero means no limit.
func (k *Kernel) LimitControlMap(entries int) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.capacity = entries
}

// LeaveOut gives daemons no program for one hook, [backend.XDP] or [backend.TC].
// Call it before [Kernel.Start]. It panics on any other part.
func (k *Kernel) LeaveOut(part backend.Part) {
	if part != backend.XDP && part != backend.TC {
		panic("fake: only XDP or TC can be left out")
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.unused = part
}

// WipePins removes the pin folder. The markers go, and every link dies with its
// pin. The control map stays, and so do cls_bpf filters.
func (k *Kernel) WipePins() {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, markers := range k.markers {
		for _, m := range markers {
			m.unpin(func(p pin) bool { return p.link.mode != modeClsBPF })
		}
	}
	clear(k.markers)
	clear(k.owners)
	clear(k.notes)
}

// HidePins leaves every program attached, with no marker or pin to show for it:
// as a new mount over the pin folder does, or a daemon's earlier code. Daemons
// take such programs over.
func (k *Kernel) HidePins() {
	k.mu.Lock()
	defer k.mu.Unlock()
	clear(k.markers)
	clear(k.owners)
	clear(k.notes)
}
