package replay

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm"
)

// endingGrace is how long a missing sandbox is no cause for a warning.
const endingGrace = 15 * time.Second

func notFound(err error) bool {
	return errors.Is(err, backend.ErrNoSandbox) || errors.Is(err, backend.ErrConflict)
}

// notice judges what would become a log line or a Kubernetes Event.
func (c *checker) notice(pod *pod, n *fsm.Notice) {
	switch w := c.watch(pod); n.Kind {
	case fsm.NoticeRecovered:
		if !w.warnedSinceIntent {
			c.violated(pod, "quiet-failure", "it is said to have recovered, and has not failed since its intent changed")
		}
		w.noticed, w.warnedSinceIntent = w.noticed[:0], false
	case fsm.NoticeFailing:
		text := string(n.Op) + ": " + n.Err.Error()
		// A deleted pod may have been dropped, and found again as an orphan.
		if slices.Contains(w.noticed, text) && w.aim != aimDeleted {
			c.violated(pod, "quiet-failure", fmt.Sprintf("%q was reported twice", text))
		}
		w.noticed = append(w.noticed, text)
		c.warning(pod, n)
	case fsm.NoticeStillFailing:
		c.warning(pod, n)
	case fsm.NoticeSkipped:
		w.unreported = ""
		if !c.uninstalling || w.annotated && w.aim != aimDeleted {
			c.violated(pod, "never-give-up", "its teardown was given up")
		}
	default:
	}
}

func (c *checker) warning(pod *pod, n *fsm.Notice) {
	w := &pod.watch
	w.warned, w.warnedSinceIntent = true, true
	if w.aim != aimWanted || n.Op != backend.OpResolve || !notFound(n.Err) {
		return
	}
	if w.terminating || w.lostSince != never && c.p.now-w.lostSince < endingGrace {
		c.violated(pod, "quiet-failure", "the end of its sandbox is reported as a failure, before the API server could explain it")
	}
}
