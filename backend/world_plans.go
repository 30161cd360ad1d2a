package backend

// PlanWorld is a [RuntimeWorld] whose daemons can have plans. The fake and the real kernel's
// World are such. Its [Truth] counts the notes that a Dataplane keeps on steps, and leaves the
// steps' own state to their [StepKit].
type PlanWorld interface {
	RuntimeWorld
	// StartPlans is Start for a daemon with plans, by name; "" is the default. Their parts
	// are the World's control, xdp and tc, and the steps.
	StartPlans(program string, plans map[string][]PartSpec, steps map[string]Step) (Dataplane, error)
	// Sandbox returns the pod's sandbox, or zero if it has none.
	Sandbox(uid string) (Sandbox, error)
	// ProbePart is Probe for only [XDP], or only [TC].
	ProbePart(uid string, part Part) (bool, error)
}

// StepKit puts a [Step] under test, in properties, scenarios and the conformance suite. Make
// a new one for each test, around a stand-in for what the step acts on. That outlives
// daemons, and the two questions are put to it and not to the step.
//
// Each Ensure and Remove that succeeds is then made twice, and held to the answers, as is each
// Inspect. Faults and crashes land at the step's [Checkpoint] calls.
type StepKit struct {
	// New returns the step of a new process.
	New func() Step
	// AllSet tells whether the step has its whole effect for the pod's sandbox.
	AllSet func(pod StepPod) bool
	// NothingLeft tells whether no trace of it is there. A step that is half done is neither.
	NothingLeft func(pod StepPod) bool

	// Tamper, if set, undoes some of it as a third party would. Inspect must notice.
	Tamper func(pod StepPod)
	// SandboxGone, if set, drops the state that lives in the sandbox.
	SandboxGone func(pod StepPod)
	// Reboot, if set, drops the state that a reboot ends. A step with other state must be
	// a [StepLister].
	Reboot func()
}
