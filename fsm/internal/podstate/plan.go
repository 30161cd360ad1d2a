package podstate

import (
	"slices"
	"time"

	"github.com/podenroll/podenroll/backend"
)

// Plan is which plan a pod has, and what is known of its parts beyond the last inspection.
type Plan struct {
	// name is the last that the host gave the pod while it was wanted. It is empty for the
	// default plan, and once a teardown has ended.
	name string
	// notes is nil for most pods.
	notes *planNotes
}

type planNotes struct {
	// earlier has the named plans whose parts the pod may still have. It never has name.
	earlier []string
	// lost has the parts that the host has declared lost since the pod was last Attached.
	lost []LostPart
	// failing has the parts whose last change failed, the latest last.
	failing []string

	// seen has when each part was last really inspected, and found in place; trusted has those
	// that the check under way need not look at. No decision rests on either.
	seen    map[string]time.Time
	trusted []string
}

// LostPart is a part that needs an attach whatever an inspection says.
type LostPart struct {
	Name string
	// Redone has the cookies of the sandboxes in which it has had that.
	Redone []uint64
}

var noNotes planNotes

func (p *Plan) read() *planNotes {
	if p.notes == nil {
		return &noNotes
	}
	return p.notes
}

func (p *Plan) write() *planNotes {
	if p.notes == nil {
		p.notes = &planNotes{}
	}
	return p.notes
}

// Name returns the plan's name.
func (p *Plan) Name() string { return p.name }

// Held returns the named plans that the pod has, or may still have parts of.
func (p *Plan) Held() []string {
	if p.name == "" {
		return p.read().earlier
	}
	return append(slices.Clip(p.read().earlier), p.name)
}

// Change gives the pod another plan.
func (p *Plan) Change(name string) {
	if earlier := without(p.Held(), name); len(earlier) > 0 || p.notes != nil {
		p.write().earlier = earlier
	}
	p.name = name
	p.ForgetLooks()
}

// Fulfil is for when every part of the plan has been seen in place, and no other.
func (p *Plan) Fulfil() {
	if p.notes != nil {
		*p.notes = planNotes{seen: p.notes.seen}
	}
}

// End is for when no part is left.
func (p *Plan) End() { *p = Plan{} }

// Lose takes the host's word that a part is gone from every sandbox.
func (p *Plan) Lose(part string) {
	notes := p.write()
	notes.lost = slices.DeleteFunc(slices.Clone(notes.lost), func(l LostPart) bool { return l.Name == part })
	notes.lost = append(notes.lost, LostPart{Name: part})
}

// ApplyLosses makes a report on a sandbox show the parts that are lost there as missing. It
// forgets the loss of a part that the pod turns out not to have.
func (p *Plan) ApplyLosses(report *backend.Report, cookie uint64) {
	if len(p.read().lost) == 0 {
		return
	}
	report.Named = slices.Clone(report.Named)
	p.notes.lost = slices.DeleteFunc(p.notes.lost, func(lost LostPart) bool {
		finding := findingOf(report, lost.Name)
		if finding != nil && !slices.Contains(lost.Redone, cookie) {
			finding.Condition = backend.Missing
		}
		return finding == nil
	})
}

// findingOf returns nil for a part that the report does not have.
func findingOf(report *backend.Report, name string) *backend.Finding {
	if part, builtIn := backend.BuiltIn(name); builtIn && len(report.Named) == 0 {
		return &report.Parts[part]
	}
	if i := slices.IndexFunc(report.Named, func(part backend.PartReport) bool { return part.Name == name }); i >= 0 {
		return &report.Named[i].Finding
	}
	return nil
}

// StillLost reports whether a part that was declared lost has had no attach since.
func (p *Plan) StillLost() bool {
	return slices.ContainsFunc(p.read().lost, func(lost LostPart) bool { return len(lost.Redone) == 0 })
}

// Attached takes an attach that has succeeded in a sandbox.
func (p *Plan) Attached(part string, cookie uint64) {
	for i := range p.read().lost {
		if lost := &p.notes.lost[i]; lost.Name == part && !slices.Contains(lost.Redone, cookie) {
			lost.Redone = append(slices.Clip(lost.Redone), cookie)
		}
	}
}

// Failed sends a part to the end of the line. A change that hangs ends its attempt, so
// otherwise it would keep every later part from ever having its turn.
func (p *Plan) Failed(part string) {
	notes := p.write()
	notes.failing = append(without(notes.failing, part), part)
}

// goesBefore reports whether one part has failed less recently than another, or not at all
// while that has.
func (p *Plan) goesBefore(part, other string) bool {
	failing := p.read().failing
	return slices.Index(failing, part) < slices.Index(failing, other)
}

// Interval returns the longest time between two checks of a pod with that report.
func Interval(report *backend.Report, verify time.Duration) time.Duration {
	for i := range report.Named {
		if part := &report.Named[i]; part.Every > 0 && !part.Surplus {
			verify = min(verify, part.Every)
		}
	}
	return verify
}

// Saw takes an inspection that began at that time, and has found every part in place.
func (p *Plan) Saw(report *backend.Report, began time.Time) {
	if !slices.ContainsFunc(report.Named, func(part backend.PartReport) bool { return part.Every > 0 }) {
		return
	}
	notes := p.write()
	if notes.seen == nil {
		notes.seen = map[string]time.Time{}
	}
	for _, part := range report.Named {
		if !slices.Contains(notes.trusted, part.Name) {
			notes.seen[part.Name] = began
		}
	}
}

// Trust chooses the parts that a check need not look at, as the next one will be in time.
func (p *Plan) Trust(report *backend.Report, now time.Time, verify time.Duration) {
	p.TrustNothing()
	interval := Interval(report, verify)
	for _, part := range report.Named {
		every := part.Every
		if every == 0 {
			every = verify
		}
		if seen, ok := p.read().seen[part.Name]; ok && every > interval && now.Sub(seen)+interval <= every {
			p.notes.trusted = append(p.notes.trusted, part.Name)
		}
	}
}

// TrustNothing is for any other series of calls.
func (p *Plan) TrustNothing() {
	if p.notes != nil {
		p.notes.trusted = nil
	}
}

// Trusted returns the parts that were chosen.
func (p *Plan) Trusted() []string { return p.read().trusted }

// ForgetLooks has the next check look at every part.
func (p *Plan) ForgetLooks() {
	if p.notes != nil {
		p.notes.seen = nil
	}
}

func without(names []string, name string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(other string) bool { return other == name })
}
