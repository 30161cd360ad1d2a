package kernel_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel"
	"github.com/podenroll/podenroll/internal/testnet"
)

func TestControlMap(t *testing.T) {
	r := newRig(t)
	small, err := testnet.NewControlMap(1)
	r.must(err)
	r.closeLater(small)
	r.cfg.ControlMap = small
	r.start()
	first, second := r.enroll(r.pod(1)), r.pod(1)
	wantValue := func(want uint32) {
		t.Helper()
		var got uint32
		if err := small.Lookup(first.Cookie, &got); err != nil || got != want {
			t.Fatalf("the entry is %d (%v), want %d", got, err, want)
		}
	}
	wantValue(1)
	r.must(small.Put(first.Cookie, uint32(7)))
	r.must(r.attach(first, backend.Control))
	wantValue(7)

	r.wantError(r.attach(second, backend.Control), backend.ErrMapFull, "room for 1 entries")
	r.remove(first)
	r.enroll(second)

	// A new sandbox gets the room of the one before it.
	r.must(errors.Join(second.Close(), r.node.Settle()))
	next, err := r.node.NewPod(second.UID, second.IPs, 1)
	r.must(err)
	r.enroll(next)
}

// logControl gives the daemon control functions that log their calls, each with
// the number of veths that its thread sees.
func (r *rig) logControl() (want func(calls ...string)) {
	var log []string
	logger := func(verb string) kernel.ControlFunc {
		return func(context.Context, string, backend.Sandbox) error {
			interfaces, err := net.Interfaces()
			log = append(log, fmt.Sprint(verb, " in a pod with ", len(interfaces)-1))
			return err
		}
	}
	r.cfg.ControlMap = nil
	r.cfg.SetControl = logger("set")
	r.cfg.ClearControl = logger("clear")
	return func(calls ...string) {
		r.Helper()
		if diff := cmp.Diff(calls, log); diff != "" {
			r.Fatalf("control calls (-want +got):\n%s", diff)
		}
		log = nil
	}
}

func TestControlFunctions(t *testing.T) {
	r := newRig(t)
	wantCalls := r.logControl()
	r.start()
	one, two := r.enroll(r.pod(1)), r.enroll(r.pod(2))
	wantCalls("set in a pod with 1", "set in a pod with 2")
	r.must(r.attach(r.enroll(one), backend.Control))
	wantCalls()

	r.start()
	r.enroll(r.enroll(one))
	wantCalls("set in a pod with 1")
	r.remove(two)
	wantCalls("clear in a pod with 2")

	r.must(errors.Join(one.Close(), r.node.Settle()))
	next, err := r.node.NewPod(one.UID, one.IPs, 3)
	r.must(err)
	r.enroll(next)
	wantCalls("set in a pod with 3")
}

func TestControlFunctionFails(t *testing.T) {
	r := newRig(t)
	p := r.pod(1)
	var set, unset func() error
	r.cfg.ControlMap = nil
	r.cfg.SetControl = func(context.Context, string, backend.Sandbox) error { return set() }
	r.cfg.ClearControl = func(context.Context, string, backend.Sandbox) error { return unset() }
	r.start()

	set = func() error { return unix.EPERM }
	r.wantError(r.attach(p, backend.Control), unix.EPERM)
	set = func() error { panic("in the daemon's code") }
	func() {
		defer func() {
			if got := recover(); got != "in the daemon's code" {
				t.Errorf("the caller recovered %v", got)
			}
		}()
		_ = r.attach(p, backend.Control)
	}()
	r.wantThreadsAtHome()
	r.wantConditions(p, backend.Missing, backend.Missing, backend.Missing)

	// A set that failed may have been applied in part, so a clear is due.
	unset = func() error { return unix.EAGAIN }
	r.wantError(remove(t.Context(), r.daemon, p.UID, p.Sandbox()), unix.EAGAIN)
	unset = func() error { return nil }
	r.remove(p)
	r.must(errors.Join(p.Close(), r.node.Settle()))
}

func TestControlFunctionPanics(t *testing.T) {
	r := newRig(t)
	fail := func(context.Context, string, backend.Sandbox) error { panic("in the pod") }
	r.cfg.ControlMap = nil
	r.cfg.SetControl = fail
	r.cfg.ClearControl = fail
	r.start()
	p := r.pod(1)
	func() {
		defer func() {
			if recover() == nil {
				t.Error("the panic did not reach the caller")
			}
		}()
		_ = r.attach(p, backend.Control)
	}()
	r.wantThreadsAtHome()
	r.wantConditions(p, backend.Missing, backend.Missing, backend.Missing)
	r.must(errors.Join(p.Close(), r.node.Settle()))
	r.remove(p)
}
