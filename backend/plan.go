package backend

import (
	"strings"
	"time"
)

// PartSpec is one part of a plan. A plan lists them in the order of set-up, and teardown goes
// the other way.
type PartSpec struct {
	// Name is a lower-case letter, and up to 30 more of those, digits and hyphens. It shows in
	// metrics and in recordings, even anonymized ones, so name the job and not a tenant.
	// Two plans that have the same name have the same part, which is changed in place.
	Name string
	// After names earlier parts of the plan that this one depends on. It is not set up while
	// one of them fails, and they stay while it cannot be removed. No other part's failure
	// holds it up.
	After []string
	// Every is the longest time between two inspections of it. Zero means the machine's
	// verify interval. Only a [Step] is spared inspections by a longer one.
	Every time.Duration
}

// BuiltIn returns the [Part] that a name stands for, if it is "control", "xdp" or "tc".
func BuiltIn(name string) (Part, bool) {
	switch name {
	case "control":
		return Control, true
	case "xdp":
		return XDP, true
	case "tc":
		return TC, true
	}
	return 0, false
}

const attachSuffix, detachSuffix = ".attach", ".detach"

// AttachOp returns the operation that sets a named part up: "NAME.attach", or [OpControlSet].
func AttachOp(name string) Op {
	if part, ok := BuiltIn(name); ok {
		return part.AttachOp()
	}
	return Op(name + attachSuffix)
}

// DetachOp returns the operation that removes a named part: "NAME.detach", or [OpControlClear].
func DetachOp(name string) Op {
	if part, ok := BuiltIn(name); ok {
		return part.DetachOp()
	}
	return Op(name + detachSuffix)
}

// Attaches returns the name of the part that the operation sets up, or "".
func (o Op) Attaches() string { return o.partBefore(attachSuffix, OpControlSet) }

// Detaches returns the name of the part that the operation removes, or "".
func (o Op) Detaches() string { return o.partBefore(detachSuffix, OpControlClear) }

func (o Op) partBefore(suffix string, ofControl Op) string {
	if o == ofControl {
		return Control.String()
	}
	name, found := strings.CutSuffix(string(o), suffix)
	if !found || name == Control.String() {
		return ""
	}
	return name
}
