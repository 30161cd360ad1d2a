package tape

import (
	"context"
	"errors"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm/internal/callerr"
	"github.com/podenroll/podenroll/retry"
)

// Error keeps all of an error that a decision can depend on.
type Error struct {
	Text  string      `json:"text"`
	Class retry.Class `json:"class,omitempty"`
	After Offset      `json:"after,omitempty"`
	// Is has the names of the sentinels that the error matches.
	Is []string `json:"is,omitempty"`
	// Errno is the text of the system error inside, which names nobody.
	Errno string `json:"errno,omitempty"`
}

var sentinels = []struct {
	name string
	err  error
}{
	{"noSandbox", backend.ErrNoSandbox},
	{"conflict", backend.ErrConflict},
	{"podGone", callerr.ErrPodGone},
	{"timeout", context.DeadlineExceeded},
}

// These keep the recorder's memory, and the size of its file, bounded.
const usualErrorText, maxErrorText = 300, 1024

// StoreFailure returns the stored form of a classified error, or nil for nil.
func StoreFailure(f *callerr.Failure) *Error {
	if f == nil {
		return nil
	}
	s := StoreError(f.Err)
	s.Class = f.Class
	s.After = Offset(f.After)
	return s
}

// StoreError returns the stored form of an error, without a class.
func StoreError(err error) *Error {
	s := &Error{Text: Shorten(err.Error())}
	for _, sentinel := range sentinels {
		if errors.Is(err, sentinel.err) {
			s.Is = append(s.Is, sentinel.name)
		}
	}
	var errno syscall.Errno
	if errors.As(err, &errno) {
		s.Errno = errno.Error()
	}
	var loaded *loadedError
	if errors.As(err, &loaded) {
		s.Errno = loaded.stored.Errno
	}
	return s
}

// Shorten cuts a text to the length that a recording keeps.
func Shorten(text string) string {
	if len(text) <= maxErrorText+len("…") {
		return text
	}
	return strings.ToValidUTF8(text[:maxErrorText], "") + "…"
}

// Load returns an error that [retry.Classify] classifies as the stored one was, or nil
// for nil.
func (s *Error) Load() error {
	if s == nil {
		return nil
	}
	return retry.Mark(&loadedError{s}, s.Class, time.Duration(s.After))
}

func (s *Error) loadFailure(op backend.Op) *callerr.Failure {
	return callerr.Classify(retry.Classify, op, s.Load())
}

type loadedError struct{ stored *Error }

func (e *loadedError) Error() string { return e.stored.Text }

func (e *loadedError) Is(target error) bool {
	for _, sentinel := range sentinels {
		if sentinel.err == target {
			return slices.Contains(e.stored.Is, sentinel.name)
		}
	}
	return false
}
