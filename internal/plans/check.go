package plans

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/podenroll/podenroll/backend"
)

// A name goes into paths on a bpffs, which takes no dots, and into metric labels.
var validName = regexp.MustCompile(`^[a-z][a-z0-9-]{0,30}$`)

// CheckName returns what is wrong with a part's name.
func CheckName(name string) error {
	if !validName.MatchString(name) {
		return fmt.Errorf("%q is no name for a part: want a lower-case letter, and up to 30 more of those, digits and hyphens", name)
	}
	if name == "annotation" {
		return errors.New(`"annotation" is no name for a part: it stands for the pod's annotation`)
	}
	return nil
}

// CheckSteps returns what is wrong with a daemon's steps.
func CheckSteps(steps map[string]backend.Step) error {
	for _, name := range slices.Sorted(maps.Keys(steps)) {
		if err := checkStep(name, steps[name]); err != nil {
			return err
		}
	}
	return nil
}

func checkStep(name string, s backend.Step) error {
	if _, builtIn := backend.BuiltIn(name); builtIn {
		return fmt.Errorf("a step cannot be called %q: that is a built-in part", name)
	}
	if s == nil {
		return fmt.Errorf("the step %q is nil", name)
	}
	return CheckName(name)
}

// CheckSpecs returns what is wrong with a plan, whatever its parts are.
func CheckSpecs(plan []backend.PartSpec) error {
	if len(plan) == 0 {
		return errors.New("a plan needs at least one part")
	}
	for i, part := range plan {
		if err := CheckName(part.Name); err != nil {
			return err
		}
		if has(plan[:i], part.Name) {
			return fmt.Errorf("the part %q is given twice", part.Name)
		}
		if part.Every < 0 {
			return fmt.Errorf("the interval of the part %q is negative", part.Name)
		}
		for _, needed := range part.After {
			if !has(plan[:i], needed) {
				return fmt.Errorf("the part %q is to come after %q, which is not among the parts before it", part.Name, needed)
			}
		}
	}
	return nil
}

// Check returns what is wrong with a plan. Own names those of its parts, beside the built-in
// ones, that the backend has itself. Any other must be a step.
func (r *Runner) Check(plan []backend.PartSpec, own []string) error {
	steps := map[string]backend.Step{}
	for name, s := range r.steps {
		steps[name] = s.Step
	}
	return Check(plan, own, steps)
}

// Check is [Runner.Check] for a backend that has no Runner yet.
func Check(plan []backend.PartSpec, own []string, steps map[string]backend.Step) error {
	if err := CheckSpecs(plan); err != nil {
		return err
	}
	for _, part := range plan {
		_, builtIn := backend.BuiltIn(part.Name)
		switch isStep, isOwn := steps[part.Name] != nil, slices.Contains(own, part.Name); {
		case isStep && isOwn:
			return fmt.Errorf("the part %q has a program, and there is a step of that name too", part.Name)
		case !isStep && !isOwn && !builtIn:
			return fmt.Errorf("the part %q has no program, and there is no step of that name", part.Name)
		}
	}
	return nil
}

func has(plan []backend.PartSpec, name string) bool {
	return slices.ContainsFunc(plan, func(part backend.PartSpec) bool { return part.Name == name })
}
