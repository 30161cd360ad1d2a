package fsm_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/fake"
	"github.com/podenroll/podenroll/fsm"
)

func TestADoubtIsToldOnceWhateverItsCause(t *testing.T) {
	onNode(t, nil, func(n *node) {
		n.create("web")
		n.advance(time.Minute)
		if n.expect("web", fsm.Annotated).Doubtful || n.logLines()[0] != "" {
			t.Fatalf("a doubt without a cause: %q", n.logLines())
		}
		// First a program elsewhere on the host, then none, then one ahead of ours.
		_, err := n.kernel.CreateSandbox("other", nil, 1)
		n.must(err)
		for _, step := range []struct {
			uid      string
			attached bool
		}{{"other", true}, {"other", false}, {"web", true}} {
			n.must(n.kernel.SetForeign(step.uid, backend.TC, step.attached))
			n.advance(2 * time.Hour)
			if status := n.expect("web", fsm.Annotated); status.Doubtful != step.attached {
				t.Errorf("after %+v: %+v", step, status)
			}
		}
		if lines := n.logLines(); len(lines) != 1 || !strings.Contains(lines[0], `level=WARN msg="pod doubtful"`) || !strings.Contains(lines[0], "eth0: xdp: ") {
			t.Errorf("the log has %q", lines)
		}
	})
}

func TestUnderStrictADoubtIsAFailureAndNoWarning(t *testing.T) {
	onIdleNode(t, nil, func(n *node) {
		n.kernel.Configure(fake.Config{Strict: true})
		n.boot("strict", nil)
		n.run()
		n.Synced()
		n.create("web")
		n.advance(time.Minute)
		n.must(n.kernel.SetForeign("web", backend.TC, true))
		n.advance(time.Minute)
		if status := n.expect("web", fsm.Failed); !errors.Is(status.Err, backend.ErrBypassed) || status.Doubtful || n.isAnnotated("web") {
			t.Errorf("%+v", status)
		}
		n.must(n.kernel.SetForeign("web", backend.TC, false))
		n.advance(time.Minute)
		n.expect("web", fsm.Annotated)
		if log := strings.Join(n.logLines(), "\n"); strings.Contains(log, "pod doubtful") {
			t.Errorf("the log has %s", log)
		}
	})
}
