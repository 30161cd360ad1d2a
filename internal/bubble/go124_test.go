//go:build !go1.25

package bubble_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/podenroll/podenroll/proptest"
)

// fatalRecorder keeps the message of a test's Fatal.
type fatalRecorder struct {
	testing.TB
	message string
}

func (r *fatalRecorder) Fatal(args ...any) {
	r.message = fmt.Sprint(args...)
	runtime.Goexit()
}

func TestAPropertyOfTheShellSaysWhichGoItNeeds(t *testing.T) {
	recorder, done := &fatalRecorder{TB: t}, make(chan struct{})
	go func() {
		defer close(done)
		proptest.Check(recorder, proptest.Config{Shell: true})
	}()
	<-done
	if !strings.Contains(recorder.message, "needs Go 1.25") {
		t.Errorf("the message is %q", recorder.message)
	}
}
