package fsm

import (
	"slices"
)

// cause is something that has happened to a pod. The table tells what follows.
type cause uint8

const (
	restarted    cause = iota // its goal or its sandbox has changed
	attemptBegan              // the first call of an attempt is about to be made
	allPartsSeen
	allPartsGone
	partFaulty // a check has found a part missing, outdated or surplus
	callFailed
	retryDue
	written
	settling // anything else has, after which it may not belong where it is
)

// row is one way to change state. Its guard, if it has one, must hold too.
type row struct {
	from  []State
	on    cause
	guard func(*tracked) bool
	to    State
	text  string
}

func from(states ...State) []State { return states }

// table is the lifecycle. Every change of state is one of its rows, and what comes
// with a state is in lifecycle_actions.go.
var table = []row{
	{from(Unmanaged, Detaching, Detached), restarted, isWanted, Pending, "wanted"},
	{from(Pending), attemptBegan, nil, Attaching, "attempt starts"},
	{from(Attaching), allPartsSeen, nil, Attached, "every part seen"},
	{from(Attached), written, nil, Annotated, "annotation set"},
	{from(Attached), settling, hasAnnotation, Annotated, "annotation set"},

	{from(Attached, Annotated), partFaulty, nil, Pending, "drift"},
	{from(Attached, Annotated), restarted, isWanted, Pending, "drift"},
	{from(Annotated), settling, lacksAnnotation, Pending, "drift"},

	{from(Attaching, Attached, Annotated, Detaching, Detached), callFailed, nil, Failed, "error"},
	{from(Failed), retryDue, isWanted, Pending, "retry"},
	{from(Failed), restarted, isWanted, Pending, "retry"},

	{from(Unmanaged), settling, hasLeftovers, Detaching, "not wanted"},
	{from(Pending, Attaching, Attached, Annotated, Failed, Detached), restarted, isNotWanted, Detaching, "not wanted"},
	{from(Failed), retryDue, isNotWanted, Detaching, "not wanted"},
	{from(Detaching), allPartsGone, nil, Detached, "every part gone"},
	{from(Detached), written, nil, Unmanaged, "annotation gone"},
	{from(Detached), settling, hasNoClaim, Unmanaged, "annotation gone"},
}

func isWanted(p *tracked) bool    { return p.Wanted() }
func isNotWanted(p *tracked) bool { return !p.Wanted() }
func hasAnnotation(p *tracked) bool {
	return p.Attempt.Idle() && p.Writable() && !p.Claim.MayBeMissing()
}
func lacksAnnotation(p *tracked) bool { return p.Claim.MayBeMissing() }
func hasNoClaim(p *tracked) bool      { return p.Attempt.Idle() && !p.Claimed() }
func hasLeftovers(p *tracked) bool    { return p.Unwanted() && (p.Evidence.MayHaveParts() || p.Claimed()) }

// permits reports whether the table has a row for the cause, as the pod stands. It is
// asked after every input, so it spares the allocations of stateless's CanFire.
func permits(p *tracked, on cause) bool {
	for _, r := range rowsFrom[p.state][on] {
		if r.guard == nil || r.guard(p) {
			return true
		}
	}
	return false
}

// rowsFrom is the table again, by state and cause.
var rowsFrom = func() (rows [len(stateNames)][settling + 1][]*row) {
	for i := range table {
		for _, state := range table[i].from {
			rows[state][table[i].on] = append(rows[state][table[i].on], &table[i])
		}
	}
	return rows
}()

// Edge is a permitted change of state.
type Edge struct {
	From, To State
	// Trigger says in a few words what causes the change.
	Trigger string
}

// Edges returns the transition table that the machine runs on.
func Edges() []Edge {
	var edges []Edge
	for _, row := range table {
		for _, from := range row.from {
			if edge := (Edge{From: from, To: row.to, Trigger: row.text}); !slices.Contains(edges, edge) {
				edges = append(edges, edge)
			}
		}
	}
	return edges
}
