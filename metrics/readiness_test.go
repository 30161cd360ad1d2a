package metrics_test

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/fake"
	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/internal/bubble"
	"github.com/podenroll/podenroll/metrics"
)

func (n *node) expectChecks(when, ready, strict string) {
	n.t.Helper()
	bubble.Wait()
	r, s := get(metrics.ReadyHandler(n.Machine), "/"), get(metrics.StrictHandler(n.Machine), "/")
	gotReady, gotStrict := strings.TrimSpace(fmt.Sprint(r.Code, " ", r.Body)), strings.TrimSpace(fmt.Sprint(s.Code, " ", s.Body))
	if gotReady != ready || gotStrict != strict {
		n.t.Errorf("%s: got %q and %q, want %q and %q", when, gotReady, gotStrict, ready, strict)
	}
}

func TestReadinessWaitsForAttemptsAndStrictnessForSuccess(t *testing.T) {
	const (
		ok        = "200 ok"
		unsynced  = "503 the list of pods is not complete yet"
		untried   = "503 some pods have not had their first attempt yet"
		oneOfThem = "503 not enforced: 1 of 3 wanted pods"
	)
	onNode(t, func(_ *testing.T, n *node) {
		n.expectChecks("without pods", unsynced, unsynced)
		_, release := n.kernel.Hold(backend.OpXDPAttach, "uid-stuck")
		n.update(n.pod("shop/web"), n.pod("shop/stuck"), fsm.Pod{UID: "no-sandbox", Namespace: "shop", Name: "new", Intent: fsm.Wanted})
		n.expectChecks("before the sync", unsynced, unsynced)
		n.Synced()
		n.expectChecks("while an attempt hangs", untried, untried)
		n.advance(10 * time.Second)
		n.expectChecks("once it has timed out", ok, oneOfThem)
		release()
		n.advance(time.Second)
		n.expectChecks("once it is enforced", ok, ok)

		n.kernel.Fail(fake.Fault{Op: backend.OpTCAttach, Err: syscall.ENOMEM})
		n.must(n.kernel.Tamper("uid-web", backend.TC))
		n.advance(10 * time.Second)
		n.expectChecks("after a repair has failed", ok, oneOfThem)
	})
}
