package backend_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"syscall"
	"testing"

	"github.com/podenroll/podenroll/backend"
)

func ExampleEachInterface() {
	names := []string{"net2", "eth0", "net1"}
	err := backend.EachInterface(context.Background(), names, func(i int) error {
		if names[i] == "eth0" {
			return nil
		}
		return backend.ErrOccupied
	})
	fmt.Println(err)
	// Output: net1: another program holds the hook; net2: another program holds the hook
}

func TestJoinSortsAndFlattens(t *testing.T) {
	a, b, c := errors.New("a"), fmt.Errorf("b: %w", syscall.EPERM), errors.New("c")
	for _, err := range []error{
		backend.Join(c, nil, a, b), backend.Join(errors.Join(b, c, a)), backend.Join(backend.Join(c, b), a),
	} {
		if want := "a; b: operation not permitted; c"; err.Error() != want || !errors.Is(err, syscall.EPERM) {
			t.Errorf("%q, want %q matching EPERM", err, want)
		}
	}
	if backend.Join(nil, nil) != nil {
		t.Error("an error from none")
	}
	if err := backend.Join(fmt.Errorf("z: %w: %w", io.EOF, a)); err.Error() != "z: EOF: a" {
		t.Errorf("an error with text of its own became %q", err)
	}
}
