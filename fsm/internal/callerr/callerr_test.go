package callerr

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/retry"
)

func TestClassify(t *testing.T) {
	if f := Classify(retry.Classify, backend.OpList, nil); f != nil {
		t.Errorf("no error gives %+v", f)
	}
	f := Classify(retry.Classify, backend.OpList, retry.Mark(errors.New("no"), retry.Permanent, time.Second))
	if f.Op != backend.OpList || !f.Permanent() || f.After != time.Second || f.NotFound() || f.PodGone() {
		t.Errorf("%+v", f)
	}
	if f := Classify(retry.Classify, "", errors.Join(errors.New("b"), errors.New("a"))); f.Err.Error() != "a; b" || f.Permanent() {
		t.Errorf("joined errors give %+v", f)
	}
}

func TestWrappedSentinels(t *testing.T) {
	wrapped := func(err error) *Failure { return Classify(retry.Classify, "", fmt.Errorf("eth0: %w", err)) }
	if !wrapped(backend.ErrNoSandbox).NotFound() || !wrapped(backend.ErrConflict).NotFound() || !wrapped(ErrPodGone).PodGone() {
		t.Error("one is not recognised")
	}
}

func TestAClassifierThatPanics(t *testing.T) {
	f := Classify(func(error) (retry.Class, time.Duration) { panic("oops") }, backend.OpInspect, errors.New("busy"))
	var recovered *Panic
	if !errors.As(f.Err, &recovered) || f.Err.Error() != "panic: oops" || !strings.Contains(recovered.Stack, t.Name()) || f.Op != backend.OpInspect {
		t.Errorf("%+v", f)
	}
}
