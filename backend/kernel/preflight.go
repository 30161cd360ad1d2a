package kernel

// Check is one finding of [Preflight].
type Check struct {
	// Name is what was checked, such as "bpffs".
	Name string `json:"name"`
	// Verdict is the outcome.
	Verdict Verdict `json:"verdict"`
	// Found says what was seen.
	Found string `json:"found"`
	// Advice says what to do about it. It is empty for [CheckOK].
	Advice string `json:"advice,omitempty"`
}

// Verdict is the outcome of a [Check].
type Verdict string

const (
	// CheckOK means that nothing needs doing.
	CheckOK Verdict = "ok"
	// CheckWarning means that some pods or configurations will not work.
	CheckWarning Verdict = "warning"
	// CheckFailed means that the Backend will not work.
	CheckFailed Verdict = "failed"
)

// Preflight tells whether this process, on this node, can run a Backend with
// cfg: kernel features, capabilities, the bpffs, and the view of /proc and the
// netns folders. It reads PinPath, TCMode, Resolvers and HostNetns, and needs no
// programs. It changes nothing, and may run beside a daemon; features are tried
// in a network namespace of its own. To see what a Resolver of the daemon's own
// wraps, it asks that once, without fresh, about a UID of all zeros.
func Preflight(cfg Config) []Check { return preflight(cfg.withDefaults()) }
