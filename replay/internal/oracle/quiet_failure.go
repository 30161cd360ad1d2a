package oracle

import (
	"fmt"
	"slices"
	"time"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/replay/internal/cluster"
)

// quiet-failure: the same failure has the same text, and is reported once.

// endingGrace is how long a missing sandbox is no cause for a warning.
const endingGrace = 15 * time.Second

// warnings is what the daemon has said of a pod's failures.
type warnings struct {
	ever bool
	// These two start over when the pod recovers, or its intent changes.
	standing bool
	texts    []string

	lastError errorKey
	lastText  string
}

// errorKey is all that the text of a call's error may depend on.
type errorKey struct {
	op                backend.Op
	cause             int
	truth             backend.Truth
	cookie            uint64
	sandboxes, living int
	plan              string
	path              string // of a lookup
}

func (w *warnings) warn() {
	w.ever = true
	w.standing = true
}

func (w *warnings) startOver() {
	w.standing = false
	w.texts = w.texts[:0]
}

// Warned reports whether the running daemon has reported a failure of the pod.
func (o *Oracle) Warned(of *cluster.Pod) bool { return o.pod(of).warnings.ever }

func (o *Oracle) checkSameFailureSameText(c *Call, err error, cause int) {
	p, text := c.pod, err.Error()
	key := errorKey{
		op: c.Op, cause: cause, truth: p.Truth.Truth, plan: c.Pod.Plan, cookie: c.Sandbox.Cookie,
		sandboxes: p.SandboxesMade, living: len(p.living), path: c.Pod.NetnsPath,
	}
	if key == p.warnings.lastError && text != p.warnings.lastText {
		o.violated(p, QuietFailure, fmt.Sprintf("the same failure of %s read %q, and now reads %q", c.Op, p.warnings.lastText, text))
	}
	p.warnings.lastError = key
	p.warnings.lastText = text
}

func (o *Oracle) checkFailureIsNews(p *pod, n *fsm.Notice) {
	text := string(n.Op) + ": " + n.Err.Error()
	// A deleted pod may have been dropped, and found again as an orphan.
	if slices.Contains(p.warnings.texts, text) && !p.intent.deleted() {
		o.violated(p, QuietFailure, fmt.Sprintf("%q was reported twice", text))
	}
	p.warnings.texts = append(p.warnings.texts, text)
}

func (o *Oracle) checkWarningIsNotHasty(p *pod, n *fsm.Notice) {
	if !p.intent.wanted() || n.Op != backend.OpResolve || !notFound(n.Err) {
		return
	}
	justLost := p.evidence.lostSince != never && o.now-p.evidence.lostSince < endingGrace
	if p.object.terminating || justLost {
		o.violated(p, QuietFailure, "the end of its sandbox is reported as a failure, before the API server could explain it")
	}
}

func (o *Oracle) checkRecoveryFollowsFailure(p *pod) {
	if !p.warnings.standing {
		o.violated(p, QuietFailure, "it is said to have recovered, and has not failed since its intent changed")
	}
}
