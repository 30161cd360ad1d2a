package retry_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/podenroll/podenroll/retry"
)

func TestClassify(t *testing.T) {
	dial := func(errno syscall.Errno) error {
		return &net.OpError{Op: "dial", Net: "tcp", Err: os.NewSyscallError("connect", errno)}
	}
	wrappings := map[string]func(error) error{
		"bare":      func(err error) error { return err },
		"wrapped":   func(err error) error { return fmt.Errorf("get: %w", err) },
		"in a URL":  func(err error) error { return &url.Error{Op: "Get", URL: "u", Err: fmt.Errorf("read: %w", err)} },
		"joined":    func(err error) error { return errors.Join(errors.New("other"), err) },
		"two verbs": func(err error) error { return fmt.Errorf("%w: %w", errors.New("other"), err) },
	}
	for _, c := range []struct {
		err   error
		class retry.Class
		after time.Duration
	}{
		{io.EOF, retry.Transient, 0},
		{io.ErrUnexpectedEOF, retry.Transient, 0},
		{context.DeadlineExceeded, retry.Transient, 0},
		{os.ErrDeadlineExceeded, retry.Transient, 0},
		{dial(syscall.ECONNREFUSED), retry.Transient, 0},
		{dial(syscall.ECONNRESET), retry.Transient, 0},
		{dial(syscall.ETIMEDOUT), retry.Transient, 0},
		{&net.DNSError{IsTemporary: true}, retry.Transient, 0},
		{&net.DNSError{IsNotFound: true}, retry.Unclassified, 0},
		{syscall.EPERM, retry.Permanent, 0},
		{syscall.EBUSY, retry.Unclassified, 0},
		{retry.Mark(syscall.EPERM, retry.Transient, time.Minute), retry.Transient, time.Minute},
		{errors.Join(io.EOF, syscall.EPERM, io.EOF), retry.Permanent, 0},
	} {
		for how, wrap := range wrappings {
			if class, after := retry.Classify(wrap(c.err)); class != c.class || after != c.after {
				t.Errorf("%v, %s: %s after %v, want %s after %v", c.err, how, class, after, c.class, c.after)
			}
		}
	}
	if retry.Mark(nil, retry.Permanent, 0) != nil {
		t.Error("Mark made an error of nil")
	}
}
