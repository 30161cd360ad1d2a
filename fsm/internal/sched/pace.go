package sched

import "time"

// Pace is how long calls take that return in time.
type Pace struct {
	// Lookup and Inspection are the two calls of a check, and Any is all calls.
	Lookup, Inspection, Any Average
}

// Average is a moving average. The zero Average has seen nothing.
type Average struct {
	Mean    time.Duration
	Samples int // up to averageWindow
}

const averageWindow = 16

// Observe takes one more duration.
func (a *Average) Observe(took time.Duration) {
	a.Samples = min(a.Samples+1, averageWindow)
	a.Mean += (took - a.Mean) / time.Duration(a.Samples)
}

// CheckLead returns how long before its deadline a check must be due, so that it
// is in time even if those of so many pods are due with it. It is at most limit.
func (w *Workers) CheckLead(pods int, limit time.Duration) time.Duration {
	held := func(a Average) time.Duration { return min(a.Mean, SlowAfter) }
	pace := w.Pace
	// For the two calls of a check, the other routine lanes may make one.
	queue := time.Duration(pods) * (held(pace.Lookup) + held(pace.Inspection) + held(pace.Any)) / time.Duration(w.limit)
	// Each of its own calls may find every worker just taken.
	waits := 2 * held(pace.Any)
	// The promise holds from the start of one check to the end of the next.
	calls := 2 * (pace.Lookup.Mean + pace.Inspection.Mean)
	return min(queue+waits+calls, limit)
}
