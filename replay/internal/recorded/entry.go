package recorded

import (
	"context"
	"net/netip"
	"slices"
	"time"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/retry"
)

// This file has the fields of the stored form that this package reads. Package
// fsm/internal/tape defines them all, and has vetted them. Any other
// field is ignored, so one that only the core needs is not added here.

type entry struct {
	At        duration
	Do        string
	Explained bool
	Core      coreSnapshot
	Pod       storedPod
	State     podSnapshot
	Call      uint64
	Op        backend.Op
	UID       string
	Error     *storedError
	Then      []storedTransition
	Facts     []storedFacts
	Report    storedReport
	Why       string
	Took      duration
	Found     []storedFound

	// These are read only in files of v0.1.0.
	Aborted               bool
	Cookie, Version, Seen uint64
	UIDs                  []string
	Draws                 []float64
}

type storedTransition struct {
	UID      string
	From, To fsm.State
	Reason   string
	Wait     *duration
	Op       backend.Op
	Error    *storedError
}

type storedFacts struct {
	UID                 string
	Enforced, Annotated bool
}

type storedPod struct {
	UID, MirrorUID, Namespace, Name  string
	IPs                              []netip.Addr
	Path                             string
	Intent                           fsm.Intent
	Finished, Annotated, Terminating bool
	Version                          uint64
}

type coreSnapshot struct {
	Time                     time.Time
	Initial, Period, Timeout duration
	Factor, Jitter           float64
	Fast                     int
	Uninstalling, Observe    bool
	ListCall                 *storedCall
}

type podSnapshot struct {
	Is       fsm.State
	Op       backend.Op
	Error    *storedError
	Calls    []storedCall
	Step     string
	Flags    []string
	Times    map[string]duration
	Added    *storedPod
	Cookie   uint64
	Failures int
}

type storedCall struct {
	ID                         uint64 `json:"call"`
	Op                         backend.Op
	Started                    duration
	Version                    uint64
	Expired, Undone, OldMirror bool
}

// storedReport has findings such as "missing" and "current+owned".
type storedReport struct {
	Running          bool
	Control, XDP, TC string
	Parts            []storedPart
}

type storedPart struct {
	Is      string
	Surplus bool
}

type storedError struct {
	Text  string
	Class retry.Class
	After duration
	// Is has keys of sentinels.
	Is []string
}

var sentinels = map[string]error{
	"noSandbox": backend.ErrNoSandbox,
	"conflict":  backend.ErrConflict,
	"podGone":   fsm.ErrPodGone,
	"timeout":   context.DeadlineExceeded,
}

// load returns an error with the recorded text and class, which matches the
// sentinels that the original did.
func (s *storedError) load() error {
	switch {
	case s == nil:
		return nil
	case s.Class == "":
		return &loadedError{s}
	}
	return retry.Mark(&loadedError{s}, s.Class, time.Duration(s.After))
}

type loadedError struct{ stored *storedError }

func (e *loadedError) Error() string { return e.stored.Text }

func (e *loadedError) Is(target error) bool {
	return slices.ContainsFunc(e.stored.Is, func(name string) bool {
		return sentinels[name] == target
	})
}

type duration time.Duration

func (d *duration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(string(text))
	*d = duration(parsed)
	return err
}
