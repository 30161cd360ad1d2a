package proptest_test

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/fake"
	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/proptest"
	"github.com/podenroll/podenroll/replay"
)

// table is a control step that counts how often it was set. Unless it is
// idempotent, one Clear undoes only one Set.
type table struct {
	idempotent bool
	sets       map[uint64]int
}

func (c table) IsSet(_ string, s backend.Sandbox) bool { return c.sets[s.Cookie] > 0 }

func (c table) Set(_ context.Context, _ string, s backend.Sandbox) error {
	if !c.idempotent || c.sets[s.Cookie] == 0 {
		c.sets[s.Cookie]++
	}
	return nil
}

func (c table) Clear(_ context.Context, _ string, s backend.Sandbox) error {
	c.sets[s.Cookie] = max(c.sets[s.Cookie]-1, 0)
	return nil
}

func withTable(idempotent bool, dir string) proptest.Config {
	return proptest.Config{Dir: dir, Control: func() proptest.Control { return table{idempotent, map[uint64]int{}} }}
}

func TestASoundControlStepPasses(t *testing.T) {
	proptest.Check(t, withTable(true, ""))
	proptest.Replay(t, withTable(true, ""), "../scenarios/crash-mid-attach.yaml")
}

func TestAFailureBecomesAShortFileAndACommand(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "it's here")
	message := failureIn(dir, func(t rapid.TB, dir string) { proptest.Check(t, withTable(false, dir)) })
	path := filepath.Join(dir, "TestMyDaemon.yaml")
	for _, want := range []string{"guarantee no-leftovers", path + ":", "podenroll replay '" + strings.ReplaceAll(path, "'", `'\''`) + "'", "proptest.Replay("} {
		if !strings.Contains(message, want) {
			t.Errorf("the message lacks %q:\n%s", want, message)
		}
	}
	s, err := replay.Load(path)
	if err != nil {
		t.Fatal(err)
	}
	if data, _ := os.ReadFile(path); len(s.Steps) > 5 {
		t.Errorf("it has shrunk only to:\n%s", data)
	}
}

func TestInvalidConfig(t *testing.T) {
	both := withTable(true, "")
	both.World = func() (backend.World, error) { return fake.NewKernel(), nil }
	for field, config := range map[string]proptest.Config{"Config.World": both, "Settings.Verify": {Settings: fsm.Settings{Verify: -1}}} {
		message := failureIn("", func(t rapid.TB, _ string) { rapid.Check(t, proptest.Property(config)) })
		if !strings.Contains(message, field) {
			t.Errorf("%q, want an error about %s", message, field)
		}
	}
}
