package fsm

import (
	"fmt"
	"slices"

	"github.com/podenroll/podenroll/backend"
)

// What the hooks of an enforced pod warn of is only told and counted. No decision rests
// on it, and a recording leaves it out.

func isDoubtful(h backend.Hook) bool { return h.Verdict == backend.Doubtful }

func skipsOthers(h backend.Hook) bool { return len(h.Skipped) > 0 }

// doubtful is [Status.Doubtful].
func (p *tracked) doubtful() bool {
	return p.Wanted() && p.Evidence.Enforced() && slices.ContainsFunc(p.Evidence.Report().Hooks, isDoubtful)
}

// warnings tells which notices a pod has had. Each comes only once: on a node whose CNI
// reloads its programs, causes come, change and go all day.
type warnings struct {
	doubtful, skipsOthers bool
	// would is what a machine that observes has last said it would do.
	would string
}

// noticeWarnings takes the hooks of a sandbox that has every part.
func (c *Core) noticeWarnings(p *tracked, hooks []backend.Hook) {
	if i := slices.IndexFunc(hooks, isDoubtful); i >= 0 && !p.warned.doubtful {
		p.warned.doubtful = true
		c.noticeHook(p, NoticeDoubtful, &hooks[i], hooks[i].Cause)
	}
	if i := slices.IndexFunc(hooks, skipsOthers); i >= 0 && !p.warned.skipsOthers {
		p.warned.skipsOthers = true
		c.noticeHook(p, NoticeSkipsOthers, &hooks[i], fmt.Sprintf("%q can return TC_ACT_OK, which skips %q: return TC_ACT_UNSPEC instead",
			hooks[i].Found.Name, hooks[i].Skipped[0].Name))
	}
}

func (c *Core) noticeHook(p *tracked, kind NoticeKind, hook *backend.Hook, cause string) {
	c.notice(Notice{Kind: kind, Pod: p.view(), Reason: hook.Interface + ": " + hook.Point + ": " + cause})
}
