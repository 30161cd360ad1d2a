package oracle

import (
	"errors"
	"fmt"

	"github.com/podenroll/podenroll/backend"
)

// This file says what the guarantees' words mean, in terms of the kernel's truth.

var parts = [...]backend.Part{backend.Control, backend.XDP, backend.TC}

// Enforces reports whether every part is in place, with the current programs.
func Enforces(t *backend.Truth) bool {
	return t.Interfaces > 0 && inPlace(t, backend.Control) && inPlace(t, backend.XDP) && inPlace(t, backend.TC)
}

func inPlace(t *backend.Truth, part backend.Part) bool {
	if part == backend.Control {
		return t.Running && t.Control
	}
	hook := &t.XDP
	if part == backend.TC {
		hook = &t.TC
	}
	return t.Running && t.Interfaces > 0 && (hook.Unused || hook.Current == t.Interfaces)
}

// covered reports whether programs of ours, of any age, see all of a sandbox's
// packets, and its control state is set.
func covered(t *backend.Truth) bool {
	hooked := func(h *backend.HookTruth) bool { return h.Unused || h.Covered == t.Interfaces }
	return t.Running && t.Interfaces > 0 && t.Control && hooked(&t.XDP) && hooked(&t.TC)
}

// whatIsMissing tells why a sandbox is not enforced.
func whatIsMissing(t *backend.Truth) string {
	for _, part := range parts {
		if t.Running && t.Interfaces > 0 && !inPlace(t, part) {
			return fmt.Sprintf("%v is missing or outdated", part)
		}
	}
	return "the pod has no sandbox or no interface"
}

// notFound reports whether an error says that a sandbox is not where it was sought.
func notFound(err error) bool {
	return errors.Is(err, backend.ErrNoSandbox) || errors.Is(err, backend.ErrConflict)
}
