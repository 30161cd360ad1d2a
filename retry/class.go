package retry

import (
	"errors"
	"io"
	"net"
	"syscall"
	"time"
)

// Class says what to expect of trying again.
type Class string

const (
	// Unclassified errors are retried like transient ones.
	Unclassified Class = "unclassified"
	// Transient errors are expected to pass by themselves.
	Transient Class = "transient"
	// Permanent errors last until someone changes something, such as a
	// permission. A [Retrier] returns them; a pod skips its fast retries.
	Permanent Class = "permanent"
)

// Classifier returns an error's class, and the least wait that the server
// asked for, or zero.
type Classifier func(err error) (class Class, after time.Duration)

// Mark returns err with a class and a least wait that [Classify] reports,
// however the result is wrapped later. The text stays the same. Mark of nil is
// nil.
func Mark(err error, class Class, after time.Duration) error {
	if err == nil {
		return nil
	}
	return &marked{error: err, class: class, after: after}
}

type marked struct {
	error
	class Class
	after time.Duration
}

func (m *marked) Unwrap() error { return m.error }

// Classify is the default [Classifier]. An error given to [Mark] has that class.
// EPERM is permanent. Timeouts, EOF, unexpected EOF, temporary DNS failures,
// and refused, reset, broken or unroutable connections are transient. Wrapping
// changes nothing.
//
// Joined errors are permanent if one of them is, since the call cannot succeed
// while that one lasts, and they ask for the longest of their waits.
func Classify(err error) (Class, time.Duration) {
	for link := err; link != nil; link = errors.Unwrap(link) {
		switch e := link.(type) { //nolint:errorlint // walks the chain itself, to stop at the outermost mark or join
		case *marked:
			return e.class, e.after
		case interface{ Unwrap() []error }:
			return classifyAll(e.Unwrap())
		}
	}
	switch {
	case errors.Is(err, syscall.EPERM):
		return Permanent, 0
	case isTransport(err):
		return Transient, 0
	}
	return Unclassified, 0
}

func classifyAll(errs []error) (Class, time.Duration) {
	class, after := Unclassified, time.Duration(0)
	for _, err := range errs {
		c, a := Classify(err)
		if c == Permanent || class == Unclassified {
			class = c
		}
		after = max(after, a)
	}
	return class, after
}

var transportErrors = []error{
	io.EOF, io.ErrUnexpectedEOF,
	syscall.ECONNREFUSED, syscall.ECONNRESET, syscall.ECONNABORTED, syscall.EPIPE,
	syscall.EHOSTUNREACH, syscall.ENETUNREACH,
}

func isTransport(err error) bool {
	for _, known := range transportErrors {
		if errors.Is(err, known) {
			return true
		}
	}
	// Every link is asked: a url.Error says that it is no timeout when the
	// timeout is wrapped once more inside it.
	for link := err; link != nil; link = errors.Unwrap(link) {
		if t, ok := link.(interface{ Timeout() bool }); ok && t.Timeout() {
			return true
		}
	}
	var dns *net.DNSError
	return errors.As(err, &dns) && dns.IsTemporary
}
