package fsm_test

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm"
)

func TestSevenStuckPodsStayQuietForTwelveHours(t *testing.T) {
	for name, c := range map[string]struct {
		fail   func(n int64) error
		perPod int
	}{
		"the same error": {func(int64) error { return errors.New("busy") }, 13},
		"ports, PIDs and descriptors": {func(n int64) error {
			return fmt.Errorf("read tcp 10.0.0.1:%d->[fd00::1]:%d: open /proc/%d/ns/net: fd %d", n, n, n, n)
		}, 13},
		"joined in any order": {func(n int64) error {
			errs := []error{errors.New("eth0: busy"), errors.New("eth1: busy")}
			return errors.Join(errs[n%2], errs[1-n%2])
		}, 13},
		"two errors in turns": {func(n int64) error { return errors.New([]string{"refused", "reset"}[n%2]) }, 14},
		"never the same":      {func(n int64) error { return fmt.Errorf("request %x", n) }, 20},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			onNode(t, nil, func(n *node) {
				var calls [7]atomic.Int64
				n.intercept(failing(backend.OpXDPAttach, func(uid string) error { return c.fail(calls[uid[0]-'0'].Add(1)) }))
				for i := range calls {
					n.create(fmt.Sprint(i))
				}
				n.advance(12*time.Hour + time.Minute)
				if lines := n.logLines(); len(lines) != 7*c.perPod || len(lines) >= 200 || calls[6].Load() < 4320 {
					t.Errorf("%d lines for %d attempts a pod, want %d", len(lines), calls[6].Load(), 7*c.perPod)
				}
			})
		})
	}
}

func TestNoticesTellOfChangeAndRecovery(t *testing.T) {
	var told []string
	onNode(t, func(c *fsm.Config) {
		c.OnNotice = func(n fsm.Notice) { told = append(told, fmt.Sprint(n.Kind, " ", n.Err)) }
	}, func(n *node) {
		for _, err := range []error{errors.New("a"), errors.New("b"), nil, errors.New("a"), nil} {
			n.intercept(failing(backend.OpResolve, func(string) error { return err }))
			if _, held := n.Status("web"); !held {
				n.create("web")
			}
			n.advance(time.Minute)
		}
		for range 100 { // a fight
			n.must(n.kernel.Tamper("web", backend.TC))
			n.advance(30 * time.Second)
		}
		want := "failing a, failing b, recovered <nil>, failing a, recovered <nil>, drifted <nil>"
		if got := strings.Join(told, ", "); got != want {
			t.Errorf("told %q, want %q", got, want)
		}
	})
}
