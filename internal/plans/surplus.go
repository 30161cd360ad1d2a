package plans

import (
	"slices"

	"github.com/podenroll/podenroll/backend"
)

// surplusParts returns what a pod has and its plan does not, each after those that it depends on.
// The plan that made them may be unknown by now, so only the steps' notes tell of that.
func surplusParts(plan []backend.PartSpec, own *backend.Report, notes []*Note) []backend.PartReport {
	var parts []backend.PartReport
	add := func(name string, owned, isStep bool) {
		if owned && !has(plan, name) && indexOf(parts, name) < 0 {
			parts = append(parts, backend.PartReport{PartSpec: backend.PartSpec{Name: name}, Finding: backend.Finding{Owned: true}, Surplus: true, Step: isStep})
		}
	}
	for part, finding := range own.Parts {
		add(backend.Part(part).String(), finding.Owned, false)
	}
	for _, part := range own.Named {
		add(part.Name, part.Owned, false)
	}
	for _, n := range notes {
		add(n.Step, true, true)
	}

	dependOn := func(name string, needed ...string) {
		if i := indexOf(parts, name); i >= 0 {
			parts[i].After = append(parts[i].After, needed...)
		}
	}
	for _, n := range notes {
		dependOn(n.Step, n.After...)
		for _, dependent := range n.NeededBy {
			dependOn(dependent, n.Step)
		}
	}
	return dependenciesFirst(parts)
}

// recallDependents is for a teardown, which after a restart goes by the default plan. A part of that
// may have been made by another, in which it depended on a step that this one lacks.
func recallDependents(parts []backend.PartReport, plan []backend.PartSpec, notes []*Note) {
	for _, n := range notes {
		for _, dependent := range n.NeededBy {
			if i := indexOf(parts, dependent); i >= 0 && !has(plan, n.Step) {
				parts[i].After = append(slices.Clip(parts[i].After), n.Step)
			}
		}
	}
}

// dependenciesFirst keeps the order where nothing speaks against it. Notes from different plans
// can form a circle, which is then broken at its first part.
func dependenciesFirst(left []backend.PartReport) (sorted []backend.PartReport) {
	waits := func(part *backend.PartReport) bool {
		return slices.ContainsFunc(part.After, func(name string) bool { return indexOf(left, name) >= 0 })
	}
	for len(left) > 0 {
		next := max(slices.IndexFunc(left, func(part backend.PartReport) bool { return !waits(&part) }), 0)
		sorted = append(sorted, left[next])
		left = slices.Delete(left, next, next+1)
	}
	return sorted
}

func indexOf(parts []backend.PartReport, name string) int {
	return slices.IndexFunc(parts, func(part backend.PartReport) bool { return part.Name == name })
}
