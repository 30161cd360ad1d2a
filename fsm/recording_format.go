package fsm

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/retry"
)

// This file is the stored form of a recording, version 1. Users keep such
// files, so a field may be added here, and none removed or given a new meaning.
// Package replay/internal/recorded reads those fields that a timeline shows.

// input names the kind of an entry.
type input string

const (
	inputStart     input = "start" // a new Core, or the snapshot of one
	inputPod       input = "pod"   // one pod of that snapshot
	inputUpdate    input = "update"
	inputEnroll    input = "enroll"
	inputDelete    input = "delete"
	inputSynced    input = "synced"
	inputRetry     input = "retry"
	inputUninstall input = "uninstall"
	inputTick      input = "tick"
	inputNext      input = "next"
	inputResult    input = "result"
)

// entry is one line of a recording.
type entry struct {
	// At counts from the time in the last start entry.
	At offset `json:"at"`
	Do input  `json:"do"`

	Core  *coreSnapshot `json:"core,omitempty"`
	Pod   *storedPod    `json:"pod,omitempty"`
	State *podSnapshot  `json:"state,omitempty"`
	// Explained, on a start, tells that the machine's entries have Facts, and
	// their transitions a Reason and what goes with it. Those of v0.1.0 do not.
	Explained bool `json:"explained,omitempty"`

	Call uint64     `json:"call,omitempty"`
	Op   backend.Op `json:"op,omitempty"`
	UID  string     `json:"uid,omitempty"`

	Error   *storedError  `json:"error,omitempty"`
	Aborted bool          `json:"aborted,omitempty"`
	Cookie  uint64        `json:"cookie,omitempty"`
	Report  *storedReport `json:"report,omitempty"`
	UIDs    []string      `json:"uids,omitempty"`
	Version uint64        `json:"version,omitempty"`

	// Seen is the pod's version before this input. Updates that change nothing
	// else are not recorded.
	Seen  uint64    `json:"seen,omitempty"`
	Draws []float64 `json:"draws,omitempty"`
	// Then has the transitions that the input caused.
	Then []storedTransition `json:"then,omitempty"`
	// Facts has those that are new, of the entry's own pod and the pods in Then.
	Facts []storedFacts `json:"facts,omitempty"`
}

type storedTransition struct {
	UID  string `json:"uid"`
	From State  `json:"from"`
	To   State  `json:"to"`

	// The rest is for the timeline alone. A replay does not compare it.

	// Reason is [Transition.Reason]. It is not anonymized, so it must name nobody.
	Reason string `json:"reason,omitempty"`
	// Wait is the time from the entry to [Transition.NextRetry], if that is set.
	Wait *offset `json:"wait,omitempty"`
	// Op and Error are left out if To is Failed and they are the entry's own.
	Op    backend.Op   `json:"op,omitempty"`
	Error *storedError `json:"error,omitempty"`
}

// storedFacts is what the machine believed of a pod after an entry. Both are
// false for a pod that it no longer holds. A replay does not compare them.
type storedFacts struct {
	UID       string `json:"uid"`
	Enforced  bool   `json:"enforced,omitempty"`
	Annotated bool   `json:"annotated,omitempty"`
}

type storedPod struct {
	UID         string       `json:"uid"`
	MirrorUID   string       `json:"mirrorUID,omitempty"`
	Namespace   string       `json:"namespace,omitempty"`
	Name        string       `json:"name,omitempty"`
	IPs         []netip.Addr `json:"ips,omitempty"`
	NetnsPath   string       `json:"path,omitempty"`
	Intent      Intent       `json:"intent,omitempty"`
	Finished    bool         `json:"finished,omitempty"`
	Terminating bool         `json:"terminating,omitempty"`
	Annotated   bool         `json:"annotated,omitempty"`
	Version     uint64       `json:"version,omitempty"`
}

type coreSnapshot struct {
	Time    time.Time `json:"time"`
	Initial offset    `json:"initial"`
	Factor  float64   `json:"factor"`
	Fast    int       `json:"fast"`
	Period  offset    `json:"period"`
	Jitter  float64   `json:"jitter"`
	Verify  offset    `json:"verify"`
	Timeout offset    `json:"timeout"`
	Workers int       `json:"workers"`
	Writers int       `json:"writers"`

	Synced       bool        `json:"synced,omitempty"`
	Uninstalling bool        `json:"uninstalling,omitempty"`
	Listed       bool        `json:"listed,omitempty"`
	ListAt       *offset     `json:"listAt,omitempty"`
	ListFailures int         `json:"listFailures,omitempty"`
	ListCall     *storedCall `json:"listCall,omitempty"`
	LastCall     uint64      `json:"lastCall,omitempty"`

	// What the scheduler remembers.
	Lookups           storedAverage `json:"lookups,omitzero"`
	Inspections       storedAverage `json:"inspections,omitzero"`
	AllCalls          storedAverage `json:"allCalls,omitzero"`
	BacklogPassedOver int           `json:"backlogPassedOver,omitempty"`
	RetryPassedOver   int           `json:"retryPassedOver,omitempty"`
}

type podSnapshot struct {
	State    State      `json:"is"`
	Step     storedStep `json:"step,omitempty"`
	Priority storedLane `json:"priority,omitempty"`
	// Queued tells that the pod stands in line for a call.
	Queued bool `json:"queued,omitempty"`
	// Flags has the names of podFlags that are true.
	Flags []string `json:"flags,omitempty"`
	// Times has those of podTimes that are set.
	Times map[string]offset `json:"times,omitempty"`
	// Added is the location of the newest ADD.
	Added *storedPod   `json:"added,omitempty"`
	Leads []storedLead `json:"leads,omitempty"`
	// Miss is why a lead of this pass found nothing, in a call of MissOp.
	Miss     *storedError  `json:"miss,omitempty"`
	MissOp   backend.Op    `json:"missOp,omitempty"`
	Cookie   uint64        `json:"cookie,omitempty"`
	Report   *storedReport `json:"report,omitempty"`
	Failures int           `json:"failures,omitempty"`
	Op       backend.Op    `json:"op,omitempty"`
	Error    *storedError  `json:"error,omitempty"`
	Calls    []storedCall  `json:"calls,omitempty"`
}

// The names that a podSnapshot may have in Flags and Times. A name stays here
// when the Core stops using it, so that the files which have it still open.
var (
	flagNames = []string{
		"reported", "enrolled", "paused", "deleted", "gone", "orphan", "maybeSet", "maybeCleared",
		"sighted", "turn", "inspected", "lost", "enforced", "owned",
		"blocksReadiness", "broken", "witnessed", "suspected", "markersKnown", "controlChanged", "xdpChanged", "tcChanged",
	}
	timeNames = []string{"since", "began", "due", "steady", "blind", "withdraw", "writeAfter", "failing", "seen", "checkBy", "lost"}
)

func podFlags(p *tracked) map[string]*bool {
	return map[string]*bool{
		"reported": &p.reported, "enrolled": &p.enrolled, "paused": &p.paused, "deleted": &p.deleted,
		"gone": &p.gone, "orphan": &p.orphan, "maybeSet": &p.maybeSet, "maybeCleared": &p.maybeCleared,
		"turn": &p.turn, "inspected": &p.inspected, "lost": &p.lost, "enforced": &p.enforced, "owned": &p.owned,
		"blocksReadiness": &p.awaited, "broken": &p.broken, "witnessed": &p.witnessed, "suspected": &p.suspected,
		"controlChanged": &p.changed[backend.Control], "xdpChanged": &p.changed[backend.XDP], "tcChanged": &p.changed[backend.TC],
	}
}

func podTimes(p *tracked) map[string]*time.Time {
	return map[string]*time.Time{
		"since": &p.since, "began": &p.began, "due": &p.dueAt, "steady": &p.steadySince,
		"blind": &p.blindSince, "withdraw": &p.withdrawAt, "writeAfter": &p.writeAfter, "failing": &p.failingSince,
		"seen": &p.seenAt, "checkBy": &p.checkBy, "lost": &p.lostSince,
	}
}

// storedStep is a place in stepNames.
type storedStep uint8

// stepNames has the steps of every release, and storedSteps what each is today.
var (
	stepNames   = [...]string{"idle", "resolve", "recall", "inspect", "change", "confirm", "write", "resolveReported", "lastLook"}
	storedSteps = [...]step{stepIdle, stepResolve, stepRecall, stepInspect, stepChange, stepConfirm, stepWrite, stepResolve, stepInspect}
)

func storeStep(s step) storedStep { return storedStep(slices.Index(storedSteps[:], s)) }

func (s storedStep) MarshalText() ([]byte, error) { return []byte(nameOf(stepNames[:], s)), nil }
func (s *storedStep) UnmarshalText(text []byte) error {
	return parseName(stepNames[:], "step", text, s)
}

type storedCall struct {
	ID      uint64     `json:"call"`
	Op      backend.Op `json:"op"`
	Started offset     `json:"started"`
	Version uint64     `json:"version,omitempty"`
	Expired bool       `json:"expired,omitempty"`
	Undone  bool       `json:"undone,omitempty"`
	// OldMirror tells that a write is for an API object that has been replaced.
	OldMirror bool `json:"oldMirror,omitempty"`
	// Check tells that the call is part of a drift check, and Background that it is a
	// retry or from the backlog.
	Check      bool `json:"check,omitempty"`
	Background bool `json:"background,omitempty"`
}

// storedReport leaves out the hooks, by which nothing is decided.
type storedReport struct {
	Running bool          `json:"running,omitempty"`
	Control storedFinding `json:"control"`
	XDP     storedFinding `json:"xdp"`
	TC      storedFinding `json:"tc"`
	// Others has the cookies of [backend.Report.Others].
	Others []uint64 `json:"others,omitempty"`
}

func storeReport(r backend.Report) *storedReport {
	s := &storedReport{
		Running: r.Running,
		Control: storedFinding(r.Parts[backend.Control]), XDP: storedFinding(r.Parts[backend.XDP]), TC: storedFinding(r.Parts[backend.TC]),
	}
	for _, other := range r.Others {
		s.Others = append(s.Others, other.Cookie)
	}
	return s
}

func (s *storedReport) load() backend.Report {
	if s == nil {
		return backend.Report{}
	}
	r := backend.Report{Running: s.Running, Parts: [3]backend.Finding{backend.Finding(s.Control), backend.Finding(s.XDP), backend.Finding(s.TC)}}
	for _, cookie := range s.Others {
		r.Others = append(r.Others, backend.Sandbox{Cookie: cookie})
	}
	return r
}

// storedFinding reads "current", or "current+owned".
type storedFinding backend.Finding

var conditionNames = [...]string{"missing", "outdated", "current"}

func (f storedFinding) MarshalText() ([]byte, error) {
	text := nameOf(conditionNames[:], f.Condition)
	if f.Owned {
		text += "+owned"
	}
	return []byte(text), nil
}

func (f *storedFinding) UnmarshalText(text []byte) error {
	name, owned := strings.CutSuffix(string(text), "+owned")
	f.Owned = owned
	return parseName(conditionNames[:], "condition", []byte(name), &f.Condition)
}

// storedError keeps all of an error that a decision can depend on.
type storedError struct {
	Text  string      `json:"text"`
	Class retry.Class `json:"class,omitempty"`
	After offset      `json:"after,omitempty"`
	// Is has the names of the sentinels that the error matches.
	Is []string `json:"is,omitempty"`
	// Errno is the text of the system error inside, which names nobody.
	Errno string `json:"errno,omitempty"`
}

var sentinels = []struct {
	name string
	err  error
}{
	{"noSandbox", backend.ErrNoSandbox},
	{"conflict", backend.ErrConflict},
	{"podGone", ErrPodGone},
	{"timeout", context.DeadlineExceeded},
}

// These keep the recorder's memory, and the size of its file, bounded.
const usualErrorText, maxErrorText = 300, 1024

func storeError(f *failure) *storedError {
	if f == nil {
		return nil
	}
	s := storeUnclassified(f.err)
	s.Class = f.class
	s.After = offset(f.after)
	return s
}

// storeUnclassified returns the stored form of an error, without its class.
func storeUnclassified(err error) *storedError {
	s := &storedError{Text: err.Error()}
	if len(s.Text) > maxErrorText {
		s.Text = strings.ToValidUTF8(s.Text[:maxErrorText], "") + "…"
	}
	for _, sentinel := range sentinels {
		if errors.Is(err, sentinel.err) {
			s.Is = append(s.Is, sentinel.name)
		}
	}
	var errno syscall.Errno
	if errors.As(err, &errno) {
		s.Errno = errno.Error()
	}
	return s
}

func (s *storedError) load() error {
	if s == nil {
		return nil
	}
	return retry.Mark(&recordedError{s}, s.Class, time.Duration(s.After))
}

type recordedError struct{ stored *storedError }

func (e *recordedError) Error() string { return e.stored.Text }

func (e *recordedError) Is(target error) bool {
	for _, name := range e.stored.Is {
		for _, sentinel := range sentinels {
			if sentinel.name == name && sentinel.err == target {
				return true
			}
		}
	}
	return false
}

// offset is a duration, stored as Go writes one.
type offset time.Duration

func (o offset) MarshalText() ([]byte, error) {
	return []byte(strings.Replace(time.Duration(o).String(), "µ", "u", 1)), nil
}

func (o *offset) UnmarshalText(text []byte) error {
	d, err := time.ParseDuration(string(text))
	if err != nil {
		return fmt.Errorf("%q is not a duration", text)
	}
	*o = offset(d)
	return nil
}
