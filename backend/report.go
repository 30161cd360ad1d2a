package backend

// Report is what an inspection found.
type Report struct {
	// Running tells that the sandbox exists; for the zero Sandbox, that one of
	// the marked ones does. Unless it is set, no part is Current. A marked sandbox
	// that is known to exist and cannot be found is not in Others, and its parts
	// read as Missing.
	Running bool
	// Parts has one finding for each [Part]. Beside Named it is only a view of those three.
	Parts [3]Finding
	// Named has the parts of the pod's plan, in order, and then its surplus ones. In a teardown,
	// one of the first may be After a surplus one. It is empty for a [Backend].
	// Nobody may change it once it is returned.
	Named []PartReport
	// Others has the pod's other marked sandboxes that still exist and have an
	// eligible interface, by cookie; for the zero Sandbox, all of them. Any of them
	// may be the one in which the pod runs, so the machine keeps each enforced.
	Others []Sandbox
	// Hooks has the detail for operators, in a stable order. The state machine
	// shows it and decides nothing by it. Nobody may change it once it is returned.
	Hooks []Hook
}

// Enforced reports whether every part of the plan is [Current].
func (r Report) Enforced() bool { return r.Running && r.worst() == Current }

// Protected reports whether no part of the plan is [Missing]: programs of ours, if perhaps
// older ones, see all of the pod's traffic.
func (r Report) Protected() bool { return r.Running && r.worst() != Missing }

func (r *Report) worst() Condition {
	if len(r.Named) == 0 {
		return min(r.Parts[Control].Condition, r.Parts[XDP].Condition, r.Parts[TC].Condition)
	}
	if r.Named[0].Surplus {
		return Missing // there is no plan to meet
	}
	worst := Current
	for i := range r.Named {
		if part := &r.Named[i]; !part.Surplus {
			worst = min(worst, part.Condition)
		}
	}
	return worst
}

// Owned reports whether anything of ours is left.
func (r Report) Owned() bool {
	for i := range r.Named {
		if r.Named[i].Owned {
			return true
		}
	}
	return r.Parts[Control].Owned || r.Parts[XDP].Owned || r.Parts[TC].Owned
}

// PartReport is the state of one named part.
type PartReport struct {
	PartSpec
	Finding
	// Surplus tells that it is Owned, and that the pod's plan does not have it. It is removed
	// once the plan's parts have been seen in place.
	Surplus bool
	// Step tells that it is a [Step]. If a wanted pod has lost every sandbox, those are removed.
	Step bool
}

// Finding is the state of one part.
type Finding struct {
	// Condition tells whether the part needs an Attach. It is the worst over
	// the eligible interfaces. A part that the daemon does not use is Current.
	// A sandbox without an eligible interface has at least one part Missing.
	Condition Condition
	// Owned tells whether the part needs a Detach: something of ours is left of
	// it, in any of the pod's sandboxes, if only a dead pin. A marker that is
	// all that is left counts for [Control].
	Owned bool
}

// Condition compares a part with what the daemon wants.
type Condition uint8

const (
	// Missing means that some hook runs no program of ours, or is [Bypassed], or that
	// the control state is not set.
	Missing Condition = iota
	// Outdated means that every hook runs a program of ours, but some hook runs
	// an older load, runs two, or is not attached as configured; or that the part
	// has left something in a sandbox that is gone.
	Outdated
	// Current means that every hook runs the very program that the daemon
	// holds, by ID, once. Control state that cannot be read back is Current
	// once this process has set it for this sandbox.
	Current
)

// String returns "missing", "outdated" or "current".
func (c Condition) String() string {
	if c > Current {
		return "invalid"
	}
	return [...]string{"missing", "outdated", "current"}[c]
}

// Hook is one attachment point of one interface.
type Hook struct {
	// Part names the part that it belongs to. It may be empty for xdp and tc.
	Part string
	// Interface is the interface's name inside the pod.
	Interface string
	// Point is "xdp", "tc-ingress" or "tc-egress"; on the interface's
	// host-side peer, "peer-tc-ingress" or "peer-tc-egress". The last, the first and
	// "tc-ingress" see what the pod receives, and the others what it sends.
	Point string
	// Mode tells how Found is attached, such as "driver", "generic", "tcx",
	// "netkit" or "cls_bpf".
	Mode string
	// Want is the daemon's program.
	Want Program
	// Found is the program of ours on the hook or, on XDP, whichever holds it.
	// It is zero if there is none.
	Found Program
	// Ahead lists the programs of others that run before ours, and so can keep
	// packets from it.
	Ahead []Program
	// Skipped lists the programs of others that run after ours, if ours can be seen to
	// return TC_ACT_OK. They miss the packets for which it does.
	Skipped []Program

	// Verdict tells whether packets meet Found. Unless it is [Covered], Cause tells
	// why, and what to do. Both are empty if the hook runs no program of ours. Where one
	// program has two hooks for a direction, the worse of their verdicts is the direction's.
	Verdict Verdict
	Cause   string
}

// Verdict tells whether the packets of one interface and direction meet a program
// that is attached. A backend that cannot tell leaves it empty.
type Verdict string

const (
	// Covered means that no way round the hook is known.
	Covered Verdict = "covered"
	// Doubtful means that packets could get past: by someone else's program or filter, by an
	// earlier part that ends the chain, or through a packet socket in the pod. The pod still
	// counts as enforced.
	Doubtful Verdict = "doubtful"
	// Bypassed means that packets are known to get past. The part is [Missing], and its
	// Attach fails with [ErrBypassed].
	Bypassed Verdict = "bypassed"
)

// Program is a loaded BPF program.
type Program struct {
	// ID is the kernel's number for this load.
	ID uint32
	// Name is the name that the kernel shows.
	Name string
}
