package pins

import (
	"fmt"
	"net/netip"
	"os"
	"sync/atomic"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel/internal/netns"
)

// Marker says that one sandbox is one pod's. Any call may read UID and Cookie,
// and call Dispute. The rest is for that pod's own calls, which come one at a time.
type Marker struct {
	UID    string
	Cookie uint64
	// Memo is what this process knows besides. It ends with the marker.
	Memo Memo

	// name is that of dir, and of partsDir, which exists only if hasParts.
	name, dir, partsDir string
	hasParts            bool
	// readOnly is set for an observer.
	readOnly bool
	// path is where the sandbox was last found.
	path string
	// lost tells that a complete search has not found it since.
	lost     bool
	disputed atomic.Bool
}

// Memo saves repeating work on a sandbox. It is never written to the folder, and
// this package never reads it.
type Memo struct {
	// ControlSet tells that SetControl has succeeded.
	ControlSet bool
	// HostID is the sandbox's number for the host's namespace, if KnowsHostID.
	HostID      int32
	KnowsHostID bool
	// Number is the host's number for the sandbox, or zero.
	Number netns.Number
	// SearchedAllHooks tells, for each backend.Part, that all its hooks were searched
	// for programs of ours, and none was left where it does not belong.
	SearchedAllHooks [3]bool
	// Wiped tells that the marker's folder was once found missing.
	Wiped bool
	// ResolvedFor has the pod's IPs at the time when the sandbox was last taken for its own.
	ResolvedFor []netip.Addr
	// Children has the interfaces, by index, behind which a process of the pod was seen.
	Children []int
	// FailedReattach has the errors of re-attaches that would only fail again.
	FailedReattach map[Reattach]error
}

// Reattach is what decides whether an interface's driver takes an XDP program.
type Reattach struct{ Index, MTU, PeerMTU int }

// Path returns where the sandbox was last found, or "".
func (m *Marker) Path() string { return m.path }

// Lost reports whether a complete search has failed since it was last found.
func (m *Marker) Lost() bool { return m.lost }

// NoteLost notes that a complete search did not find the sandbox.
func (m *Marker) NoteLost() { m.lost = true }

// NoteFoundAt notes where the sandbox is now. The stored path only saves the next
// daemon a search, so a failure to write it is no error.
func (m *Marker) NoteFoundAt(path string) {
	m.lost = false
	if path == m.path {
		return
	}
	m.path = path
	if !m.readOnly {
		_ = m.replaceStoredPath()
	}
}

func (m *Marker) replaceStoredPath() error {
	next := m.file(newNetnsName)
	if err := remove(next); err != nil {
		return err
	}
	if err := os.Symlink(m.path, next); err != nil {
		return err
	}
	return os.Rename(next, m.file(netnsName))
}

// Dispute notes that another pod, with a process in the sandbox, has asked for it.
func (m *Marker) Dispute() { m.disputed.Store(true) }

// DismissDispute notes that the sandbox is this pod's after all.
func (m *Marker) DismissDispute() { m.disputed.Store(false) }

// Disputed reports whether a dispute stands.
func (m *Marker) Disputed() bool { return m.disputed.Load() }

// Conflict returns the error for another pod that wants the sandbox.
func (m *Marker) Conflict() error { return fmt.Errorf("%w: UID %q", backend.ErrConflict, m.UID) }

func (m *Marker) file(name string) string { return m.dir + "/" + name }
