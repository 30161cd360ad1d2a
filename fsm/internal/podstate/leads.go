package podstate

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"github.com/podenroll/podenroll/backend"
)

// Leads are the ways to a pod's sandboxes: what the API server reports, what the
// runtime has named in ADDs, and what the backend has marked.
//
// Nearly every pod has one. There are more while its sources disagree, and none
// of them can be trusted over the others:
//  1. The runtime makes sandbox B. The API shows A for seconds more.
//  2. A lingers, with its interface and its IP.
//  3. An ADD for A, which was held up, arrives after the one for B.
//
// So the machine does not choose. It keeps every sandbox enforced that a lead
// finds, and goes through the leads one by one: see [Leads.BeginPass].
type Leads struct {
	// list is in the order of the next pass. At most one is Reported, and at most
	// one is being visited.
	list []Lead
	// shown has the last IPs, and the last path, that an update has had.
	shown Location
	// lastAdded is the location of the newest ADD, until the API has shown it and
	// moved on. An update that shows it is no news.
	lastAdded Location
	// markersKnown tells that every marked sandbox that exists is on the list.
	markersKnown bool
}

// Lead is one way to a sandbox. Leads hands out copies, so the fields are read-only
// to other packages.
type Lead struct {
	// Location is empty if only a marker leads there.
	Location Location
	// Reported tells that the API shows it, and Added that an ADD has named it. A
	// lead with a Location and neither of these is retired before the next pass.
	Reported, Added bool
	// Waiting tells that its ADD has no answer yet. It implies Added.
	Waiting bool
	// Announced tells that the API moved to it while the machine watched. The
	// sandboxes that only markers lead to are then older. It implies Reported.
	Announced bool
	// Yielded tells that it was the first on the list until a visit to it failed, and
	// that none has been heard of since. At most one lead has it.
	Yielded bool

	// Sandbox is where it last led, or zero if it has never been found.
	Sandbox backend.Sandbox
	// Misses counts the lookups that found nothing while Sandbox was zero.
	Misses int
	// Sight is what was there at the last look.
	Sight Sight
	// Progress is where it stands in the current pass.
	Progress Progress
}

// maxLeads bounds the ADDs that are remembered for a pod whose lookups keep
// failing, while the kubelet tries sandbox after sandbox.
const maxLeads = 16

// Empty reports whether nothing leads to a sandbox.
func (ls *Leads) Empty() bool { return len(ls.list) == 0 }

// Several reports whether a pass has more than one lead to visit.
func (ls *Leads) Several() bool { return len(ls.list) > 1 }

// Shown returns the last IPs, and the last path, that an update has had.
func (ls *Leads) Shown() Location { return ls.shown }

// IPs returns every address by which a sandbox of the pod is looked for.
func (ls *Leads) IPs() []netip.Addr {
	all := slices.Clip(ls.shown.IPs)
	for i := range ls.list {
		for _, ip := range ls.list[i].Location.IPs {
			if !slices.Contains(all, ip) {
				all = append(all, ip)
			}
		}
	}
	return all
}

// after returns what is shown once an update has told of a location. An update that
// lacks the IPs or the path keeps the earlier ones.
func (ls *Leads) after(told Location) Location {
	if told.Empty() {
		told.IPs = ls.shown.IPs
	}
	told.Path = cmp.Or(told.Path, ls.shown.Path)
	return told
}

// Changes reports whether an update's location says anything new.
func (ls *Leads) Changes(told Location) bool { return !ls.shown.Equal(ls.after(told)) }

// Clear is for a pod that has finished. Its IPs may be another pod's by now.
func (ls *Leads) Clear() { *ls = Leads{} }

// Show takes an update's location. Announced tells that this is not the first update
// about the pod, whose IPs may be of any age. It reports whether that is news of a
// sandbox, which it is not if an ADD told of that first.
func (ls *Leads) Show(told Location, announced bool) (news bool) {
	if !ls.Changes(told) {
		return false
	}
	told.IPs = slices.Clone(told.IPs)
	at := ls.after(told)
	ls.shown = at
	if at.Empty() {
		return false
	}
	for i := range ls.list {
		ls.leaveReported(&ls.list[i], at)
	}
	news = !ls.lastAdded.Covers(at)
	if i := slices.IndexFunc(ls.list, func(l Lead) bool { return l.Added && l.Location.Covers(at) }); i >= 0 {
		ls.list[i].Reported = true
		ls.list[i].Announced = announced
		return news
	}
	lead := Lead{Location: at, Reported: true, Announced: announced}
	if !news {
		lead.Progress = Visited // no pass begins now, and one that is under way goes on
	}
	behindADDs := 0
	for behindADDs < len(ls.list) && ls.list[behindADDs].Waiting {
		behindADDs++
	}
	ls.insert(behindADDs, lead)
	return news
}

// insert adds a lead that has just been heard of.
func (ls *Leads) insert(place int, lead Lead) {
	for i := range ls.list {
		if l := &ls.list[i]; lead.Waiting || !l.Waiting {
			l.Yielded = false
		}
	}
	ls.list = slices.Insert(ls.list, place, lead)
}

// leaveReported ends a lead's time as the reported one, if it is that.
func (ls *Leads) leaveReported(l *Lead, next Location) {
	if !l.Reported {
		return
	}
	l.Reported = false
	l.Announced = false
	if l.Location.Covers(next) {
		return
	}
	// The API has shown this sandbox and moved on. If it lingers, its marker leads
	// to it.
	l.Added = l.Waiting
	if ls.lastAdded.Covers(l.Location) && !ls.lastAdded.Covers(next) {
		ls.lastAdded = Location{}
	}
}

// Add takes an ADD, whose lead goes first. If there are too many, it returns the
// location of an ADD that waited and has been given up.
func (ls *Leads) Add(at Location) (givenUp Location) {
	lead := Lead{Location: at, Added: true, Waiting: true}
	ls.lastAdded = at
	replaced := func(l *Lead) bool {
		return l.Location.Equal(at) || l.Reported && !l.Added && at.Covers(l.Location)
	}
	for i := range ls.list {
		if l := &ls.list[i]; l.Reported && replaced(l) {
			lead.Reported = true
			lead.Announced = l.Announced
		}
	}
	ls.retire(replaced)
	if len(ls.list) >= maxLeads {
		givenUp = ls.retireLastAdded()
	}
	ls.insert(0, lead)
	return givenUp
}

func (ls *Leads) retireLastAdded() (givenUp Location) {
	for i, l := range slices.Backward(ls.list) {
		if l.Added && !l.Reported {
			if l.Waiting {
				givenUp = l.Location
			}
			ls.retire(func(other *Lead) bool { return other == &ls.list[i] })
			break
		}
	}
	return givenUp
}

// retire stops looking for sandboxes at the locations of the leads that match. A
// sandbox that was found at one may linger, so it stays on the list until an
// inspection shows that it has no marker.
func (ls *Leads) retire(match func(*Lead) bool) {
	for i := range ls.list {
		l := &ls.list[i]
		if l.Location.Empty() || !match(l) {
			continue
		}
		listed := slices.ContainsFunc(ls.list, func(other Lead) bool { return other.Location.Empty() && other.covers(l.Sandbox) })
		*l = Lead{Sandbox: l.Sandbox, Sight: l.Sight}
		if listed || l.Sandbox.Cookie == 0 {
			l.Sight = Gone
		}
	}
	ls.dropMarked(func(l Lead) bool { return l.Sight == Gone })
}

// dropMarked removes those leads without a location that match.
func (ls *Leads) dropMarked(match func(Lead) bool) {
	ls.list = slices.DeleteFunc(ls.list, func(l Lead) bool { return l.Location.Empty() && match(l) })
}

// Waiting reports whether an ADD has no answer yet.
func (ls *Leads) Waiting() bool {
	return slices.ContainsFunc(ls.list, func(l Lead) bool { return l.Waiting })
}

// EndWaits returns the locations of the ADDs that wait, which no longer do.
func (ls *Leads) EndWaits() (ended []Location) {
	for i := range ls.list {
		if l := &ls.list[i]; l.Waiting {
			ended = append(ended, l.endWait())
		}
	}
	return ended
}

// FewestMisses returns how often the ADD that has waited for the fewest lookups
// has found nothing. It is zero if no ADD waits for its sandbox to show.
func (ls *Leads) FewestMisses() (misses int) {
	for i := range ls.list {
		if l := &ls.list[i]; l.Waiting && l.Misses > 0 && (misses == 0 || l.Misses < misses) {
			misses = l.Misses
		}
	}
	return misses
}

// Best returns the likeliest location of the pod's sandbox, or an empty one.
func (ls *Leads) Best() (best Location) {
	for i := range ls.list {
		switch l := &ls.list[i]; {
		case !l.Reported && !l.Added:
		case l.Sight != Gone:
			return l.Location
		case best.Empty():
			best = l.Location
		}
	}
	return best
}

func (ls *Leads) checkInvariants() error {
	reported, visiting, yielded := 0, 0, 0
	for i := range ls.list {
		l := &ls.list[i]
		if l.Waiting && !l.Added || l.Announced && !l.Reported || l.Location.Empty() && (l.Added || l.Reported) {
			return fmt.Errorf("a lead contradicts itself: %+v", *l)
		}
		if l.Reported {
			reported++
		}
		if l.Progress == Visiting {
			visiting++
		}
		if l.Yielded {
			yielded++
		}
	}
	if yielded > 1 {
		return fmt.Errorf("%d leads have yielded the first place", yielded)
	}
	if reported > 1 || visiting > 1 || (reported == 1) == ls.shown.Empty() {
		return fmt.Errorf("%d leads are reported and %d being visited, and the API shows %v", reported, visiting, ls.shown.IPs)
	}
	return nil
}
