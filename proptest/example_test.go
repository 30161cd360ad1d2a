package proptest_test

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/proptest"
)

// cachingBackend has a classic fault: once it has seen a sandbox enforced, it no
// longer looks.
type cachingBackend struct {
	backend.Backend
	enforced map[backend.Sandbox]backend.Report
}

func (c cachingBackend) Inspect(ctx context.Context, uid string, sandbox backend.Sandbox) (backend.Report, error) {
	if report, ok := c.enforced[sandbox]; ok {
		return report, nil
	}
	report, err := c.Backend.Inspect(ctx, uid, sandbox)
	if err == nil && report.Enforced() && sandbox.Cookie != 0 {
		c.enforced[sandbox] = report
	}
	return report, err
}

// A daemon's test of its own backend and settings. This backend is faulty, so
// the test fails, and the example prints what it would say.
func ExampleCheck() {
	message := failureOf(func(t rapid.TB, dir string) {
		proptest.Check(t, proptest.Config{
			Settings: fsm.Settings{Verify: 5 * time.Second},
			Wrap: func(b backend.Backend) backend.Backend {
				return cachingBackend{b, map[backend.Sandbox]backend.Report{}}
			},
			Dir: dir,
		})
	})
	fmt.Println(regexp.MustCompile(`guarantee [a-z-]+`).FindString(message))
	fmt.Println(regexp.MustCompile(`inspect reported [a-z ]+`).FindString(message))
	// Output:
	// guarantee honest-annotation
	// inspect reported every part in place
}

// failingTest is a test whose failure is collected, and not reported.
type failingTest struct {
	testing.TB
	errors strings.Builder
}

func (*failingTest) Helper()                  {}
func (*failingTest) Name() string             { return "TestMyDaemon" }
func (*failingTest) Logf(string, ...any)      {}
func (*failingTest) Log(...any)               {}
func (*failingTest) Context() context.Context { return context.Background() }
func (*failingTest) FailNow()                 { runtime.Goexit() }
func (f *failingTest) Failed() bool           { return f.errors.Len() > 0 }

func (f *failingTest) Errorf(format string, args ...any) { fmt.Fprintf(&f.errors, format, args...) }

func failureOf(test func(t rapid.TB, dir string)) string {
	dir, err := os.MkdirTemp("", "failures")
	if err != nil {
		return err.Error()
	}
	defer os.RemoveAll(dir)
	return failureIn(dir, test)
}

func failureIn(dir string, test func(t rapid.TB, dir string)) string {
	t := &failingTest{}
	var done sync.WaitGroup
	done.Add(1)
	go func() {
		defer done.Done()
		test(t, dir)
	}()
	done.Wait()
	return t.errors.String()
}
