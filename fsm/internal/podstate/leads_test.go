package podstate

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"

	"github.com/podenroll/podenroll/backend"
)

// at returns the location of sandbox n, whose cookie is n too.
func at(n byte) Location {
	return Location{IPs: []netip.Addr{netip.AddrFrom4([4]byte{10, 0, 0, n})}, Path: fmt.Sprint("/netns/", n)}
}

func sandbox(n byte) backend.Sandbox { return backend.Sandbox{Cookie: uint64(n)} }

// pass visits every lead, on a node where the given sandboxes exist, are marked and are
// enforced. It returns the sandboxes that it looked for, and the ADDs that it answered.
func pass(t *testing.T, ls *Leads, living ...byte) (visited, answered []byte) {
	t.Helper()
	ls.BeginPass()
	for ls.HasNext() {
		ls.VisitNext()
		n := byte(ls.Current().Sandbox.Cookie)
		if l := ls.Current().Location; !l.Empty() {
			n = l.IPs[0].As4()[3]
		}
		visited = append(visited, n)
		var ended Location
		if slices.Contains(living, n) {
			var others []backend.Sandbox
			for _, other := range living {
				if other != n {
					others = append(others, sandbox(other))
				}
			}
			ls.Found(sandbox(n))
			ls.Saw(allCurrent(others...))
			ended = ls.Served()
		} else {
			ended = ls.Missed(2)
		}
		if !ended.Empty() {
			answered = append(answered, n)
		}
	}
	if err := ls.checkInvariants(); err != nil {
		t.Fatal(err)
	}
	return visited, answered
}

func wantPass(t *testing.T, ls *Leads, living, wantVisited, wantAnswered []byte) {
	t.Helper()
	visited, answered := pass(t, ls, living...)
	if !slices.Equal(visited, wantVisited) || !slices.Equal(answered, wantAnswered) {
		t.Fatalf("it visited %v and answered %v, want %v and %v", visited, answered, wantVisited, wantAnswered)
	}
}

func TestAnUpdateKeepsWhatItLeavesOut(t *testing.T) {
	var ls Leads
	must(t, !ls.Show(Location{Path: at(1).Path}, false) && ls.Empty(), "a path alone is no sandbox")
	must(t, ls.Show(Location{IPs: at(1).IPs}, false) && ls.Shown().Equal(at(1)), "the IPs join it")
	must(t, !ls.Changes(Location{}) && !ls.Show(at(1), true) && ls.Changes(at(2)), "only a change is news")
	must(t, !at(1).Covers(Location{Path: "/other"}) && at(1).Covers(Location{IPs: at(1).IPs}), "a path counts if it is given")
}

// The steps are those in the comment on Leads.
func TestALateADD(t *testing.T) {
	var ls Leads
	ls.Show(at(1), false)
	ls.Add(at(2))
	wantPass(t, &ls, []byte{1, 2}, []byte{2, 1}, []byte{2})
	must(t, !ls.Show(at(2), true), "the API has no news")
	wantPass(t, &ls, []byte{1, 2}, []byte{2, 1}, nil)
	ls.Add(at(1))
	must(t, !ls.Protected() && ls.Waiting(), "an ADD needs an inspection of its own")
	pass(t, &ls, 1, 2)
	must(t, ls.Protected() && !ls.Waiting(), "both are looked after")
	pass(t, &ls, 2)
	must(t, ls.Protected() && ls.Best().Equal(at(2)), "the end of the old one is no loss")
	wantPass(t, &ls, []byte{2}, []byte{2}, nil)
}

func TestAnADDWhoseSandboxNeverShows(t *testing.T) {
	var ls Leads
	ls.Show(at(1), false)
	ls.Add(at(2))
	for misses := range 2 {
		wantPass(t, &ls, []byte{1}, []byte{2, 1}, nil)
		must(t, ls.FewestMisses() == misses+1 && ls.Protected(), "it waits, and the pod is fine")
	}
	wantPass(t, &ls, []byte{1}, []byte{2, 1}, []byte{2})
	wantPass(t, &ls, []byte{1}, []byte{1}, nil)
	must(t, ls.FewestMisses() == 0, "nothing waits")
}

func TestTheLastLocationIsKeptThoughItIsGone(t *testing.T) {
	var ls Leads
	ls.Add(at(1))
	pass(t, &ls, 1)
	pass(t, &ls)
	wantPass(t, &ls, nil, []byte{1}, nil)
	must(t, ls.Lost() && !ls.Empty() && ls.Best().Equal(at(1)), "the pod is lost")
}

func TestAMarkerStandsInOnlyForTheFirstIPs(t *testing.T) {
	for _, announced := range []bool{false, true} {
		var ls Leads
		ls.Show(at(2), announced)
		pass(t, &ls, 1, 2)
		pass(t, &ls, 1)
		if ls.Lost() != announced || ls.Protected() == announced {
			t.Errorf("announced is %t, and lost %t", announced, ls.Lost())
		}
		ls.Add(at(3))
		pass(t, &ls, 1, 3)
		must(t, !ls.Lost(), "an ADD explains it")
	}
}

func TestAnADDIsRefusedIfItsSandboxIsReplaced(t *testing.T) {
	var ls Leads
	ls.Add(at(1))
	ls.BeginPass()
	ls.VisitNext()
	ls.Found(sandbox(1))
	must(t, ls.Found(sandbox(1)).Empty() && ls.Knows(sandbox(1)), "the same sandbox is fine")
	must(t, ls.Found(sandbox(2)).Equal(at(1)) && !ls.Waiting(), "another is not")
}

func TestALeadThatFailsGoesLast(t *testing.T) {
	var ls Leads
	ls.Show(at(1), false)
	ls.Add(at(2))
	ls.BeginPass()
	ls.VisitNext()
	ls.Failed(false)
	must(t, !ls.Any(Gone), "an error is no miss")
	wantPass(t, &ls, []byte{1, 2}, []byte{1, 2}, []byte{2})
}

func TestAnUpdateGoesBehindTheADDsThatWait(t *testing.T) {
	var ls Leads
	ls.Add(at(1))
	ls.Show(at(2), true)
	wantPass(t, &ls, []byte{1, 2}, []byte{1, 2}, []byte{1})
	must(t, len(ls.EndWaits()) == 0, "nothing waits")
}

func TestADDsAreBounded(t *testing.T) {
	var ls Leads
	for n := range byte(maxLeads) {
		must(t, ls.Add(at(n+1)).Empty(), "there is room")
	}
	must(t, ls.Add(at(1)).Empty(), "a repeated ADD needs none")
	must(t, ls.Add(at(100)).Equal(at(2)) && len(ls.EndWaits()) == maxLeads, "the oldest is given up")
}

func TestAVisitThatWouldStripIsDeferred(t *testing.T) {
	for _, firstStays := range []bool{true, false} {
		var ls Leads
		ls.Show(at(1), false)
		ls.Add(at(2))
		ls.BeginPass()
		ls.VisitNext()
		ls.Found(sandbox(2))
		ls.Saw(allCurrent())
		ls.Served()
		ls.VisitNext()
		ls.Found(sandbox(1))
		must(t, ls.WouldStrip(nil) && !ls.WouldStrip([]backend.Sandbox{sandbox(2)}), "only an unlisted sandbox is at risk")
		ls.Defer(nil)
		ls.VisitNext()
		must(t, ls.Current().Location.Equal(at(2)), "the first is visited again")
		if firstStays {
			ls.Saw(allCurrent())
			ls.Served()
		} else {
			ls.Missed(0)
		}
		if ls.HasNext() == firstStays || ls.CanRevisit() != firstStays {
			t.Errorf("the first stays is %t, and the second gets its visit is %t", firstStays, ls.HasNext())
		}
	}
}

func TestALeadThatHasYieldedIsNotStrippedAndTakesItsPlaceBack(t *testing.T) {
	var ls Leads
	ls.Show(at(1), false)
	ls.Add(at(2))
	pass(t, &ls, 1, 2)
	ls.BeginPass()
	ls.VisitNext()
	ls.Failed(false)

	ls.BeginPass()
	ls.VisitNext()
	must(t, ls.Current().Location.Equal(at(1)) && !ls.Current().Yielded, "the other lead goes first")
	must(t, ls.WouldStripYielded(nil) && !ls.WouldStripYielded([]backend.Sandbox{sandbox(2)}), "it may strip one that the backend does not list")
	ls.Postpone()
	ls.VisitNext()
	must(t, ls.Current().Yielded && !ls.Protected(), "the one that has yielded comes next")
	ls.Failed(false)

	ls.BeginPass()
	ls.VisitNext()
	ls.Served()
	ls.VisitNext()
	ls.TakeBackFirstPlace()
	wantPass(t, &ls, []byte{1, 2}, []byte{2, 1}, nil)

	ls.list[1].Yielded = true
	must(t, ls.checkInvariants() != nil, "only one lead can have yielded")
}

func TestWhatALeadKnowsOfTheSandboxThatItFinds(t *testing.T) {
	for name, c := range map[string]struct {
		lead Lead
		want Sight
	}{
		"the same as before":             {Lead{Sandbox: sandbox(1), Sight: Bare}, Bare},
		"the same, after it was missed":  {Lead{Sandbox: sandbox(1), Sight: Gone}, Enforced},
		"another than before":            {Lead{Sandbox: sandbox(2), Sight: Bare}, Enforced},
		"its first":                      {Lead{}, Unseen},
		"its first, after a miss":        {Lead{Sight: Gone}, Enforced},
		"an ADD's first, after its miss": {Lead{Sight: Gone, Added: true, Waiting: true}, Unseen},
	} {
		c.lead.Location, c.lead.Progress = at(9), Visiting
		ls := Leads{list: []Lead{{Sandbox: sandbox(1), Sight: Enforced}, c.lead}}
		if ls.Found(sandbox(1)); ls.Current().Sight != c.want {
			t.Errorf("%s: the sight is %v, want %v", name, ls.Current().Sight, c.want)
		}
	}
}

func TestOnlyACoveredSandboxIsWorthPostponingFor(t *testing.T) {
	for sight, want := range map[Sight]bool{Enforced: true, Outdated: true, OldPrograms: true, Bare: false, Unseen: false, Gone: false} {
		ls := Leads{list: []Lead{{Sandbox: sandbox(1), Progress: Visiting}, {Sandbox: sandbox(2), Sight: sight, Yielded: true}}}
		if ls.WouldStripYielded(nil) != want {
			t.Errorf("sight %v: got %v", sight, !want)
		}
	}
}

func TestTheADDWithTheFewestMissesSetsThePace(t *testing.T) {
	ls := Leads{list: []Lead{{Waiting: true, Misses: 3}, {Waiting: true, Misses: 2}, {Waiting: true, Misses: 4}, {Waiting: true}, {Misses: 1}}}
	must(t, ls.FewestMisses() == 2 && ls.Several(), "only ADDs that wait and have missed count")
	ls.list = ls.list[3:4]
	must(t, ls.FewestMisses() == 0 && !ls.Several(), "one that has not missed sets none")
}

func TestSights(t *testing.T) {
	const missing, outdated, current = backend.Missing, backend.Outdated, backend.Current
	for want, report := range map[Sight]*backend.Report{
		Enforced:    allCurrent(),
		Outdated:    reportOf(current, outdated, current),
		OldPrograms: reportOf(missing, outdated, outdated),
		Bare:        reportOf(missing, current, current),
	} {
		var ls Leads
		ls.Show(at(1), false)
		ls.BeginPass()
		ls.VisitNext()
		ls.Found(sandbox(1))
		ls.Saw(report)
		if !ls.Any(want) || ls.Protected() != report.Protected() || ls.OldProgramsRun() == (want == Bare) || !ls.MarkersKnown() {
			t.Errorf("for sight %d: %+v", want, ls)
		}
		ls.ForgetSights()
		must(t, ls.Any(Unseen) && !ls.OldProgramsRun() && !ls.MarkersKnown(), "a teardown forgets it")
	}
}
