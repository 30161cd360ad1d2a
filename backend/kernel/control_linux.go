package kernel

import (
	"context"
	"errors"
	"fmt"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/cpu"
	"golang.org/x/sys/unix"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel/internal/failure"
)

// hasControlState reports whether there is control state to clear.
func (s *sandboxSession) hasControlState() (bool, error) {
	if s.ledger.ControlDue() {
		return true, nil
	}
	return s.inControlMap()
}

// inspectControl judges a running sandbox. HooksOwned tells whether anything of
// the other parts is there.
func (s *sandboxSession) inspectControl(hooksOwned bool) (backend.Finding, error) {
	inMap, err := s.inControlMap()
	// A marker that holds nothing counts as control state, so that a teardown removes it.
	bareMarker := s.ledger.Marked() && !hooksOwned && !s.holdsMoreThanBuiltIns()
	// Where earlier code left programs, it will have set its state too.
	setByEarlierCode := s.b.cfg.SetControl != nil && hooksOwned && !s.ledger.OnDisk()
	return backend.Finding{
		Condition: s.conditionOfControl(inMap),
		Owned:     inMap || s.ledger.ControlDue() || bareMarker || setByEarlierCode,
	}, err
}

// conditionOfControl is Outdated for state that the next daemon would not know of.
func (s *sandboxSession) conditionOfControl(inMap bool) backend.Condition {
	var isSet, isNoted bool
	switch {
	case s.b.controlMap != nil:
		isSet = inMap
		isNoted = s.ledger.OnDisk()
	case s.b.cfg.SetControl != nil:
		isSet = s.marker.Memo.ControlSet || s.b.cfg.Observe && s.ledger.ControlDue()
		isNoted = s.ledger.ControlDue()
	default:
		return backend.Current
	}
	if !isSet || s.checkHasInterface(backend.Control) != nil {
		return backend.Missing
	}
	if !isNoted && !s.b.cfg.Observe {
		return backend.Outdated
	}
	return backend.Current
}

func (s *sandboxSession) setControl(ctx context.Context) error {
	if s.b.controlMap != nil {
		return s.addToControlMap()
	}
	if s.b.cfg.SetControl == nil {
		return nil
	}
	if err := s.ledger.RecordControl(); err != nil {
		return err
	}
	if s.marker.Memo.ControlSet {
		return nil
	}
	if err := s.callInside(ctx, s.b.cfg.SetControl); err != nil {
		return err
	}
	s.marker.Memo.ControlSet = true
	return nil
}

func (s *sandboxSession) clearControl(ctx context.Context) error {
	if err := s.deleteFromControlMap(); err != nil {
		return err
	}
	if s.b.cfg.ClearControl != nil && s.ns != nil {
		s.marker.Memo.ControlSet = false
		if err := s.callInside(ctx, s.b.cfg.ClearControl); err != nil {
			return err
		}
	}
	return s.ledger.ForgetControl()
}

func (s *sandboxSession) callInside(ctx context.Context, fn ControlFunc) error {
	return s.ns.Run(func() error { return fn(ctx, s.marker.UID, s.ns.Sandbox()) })
}

func (s *sandboxSession) inControlMap() (bool, error) {
	if s.b.controlMap == nil {
		return false, nil
	}
	err := s.b.controlMap.Lookup(&s.marker.Cookie, make([]byte, s.b.controlMap.ValueSize()))
	if errors.Is(err, ebpf.ErrKeyNotExist) {
		return false, nil
	}
	return err == nil, failure.During("read the control map", err)
}

// addToControlMap leaves an entry alone that exists: its value is the daemon's.
func (s *sandboxSession) addToControlMap() error {
	one := make([]byte, s.b.controlMap.ValueSize())
	if cpu.IsBigEndian {
		one[len(one)-1] = 1
	} else {
		one[0] = 1
	}
	err := s.b.controlMap.Update(&s.marker.Cookie, one, ebpf.UpdateNoExist)
	switch {
	case errors.Is(err, ebpf.ErrKeyExist):
		return nil
	case errors.Is(err, unix.E2BIG):
		return fmt.Errorf("%w: it has room for %d entries", backend.ErrMapFull, s.b.controlMap.MaxEntries())
	}
	return failure.During("write the control map", err)
}

func (s *sandboxSession) deleteFromControlMap() error {
	if s.b.controlMap == nil {
		return nil
	}
	err := s.b.controlMap.Delete(&s.marker.Cookie)
	if errors.Is(err, ebpf.ErrKeyNotExist) {
		return nil
	}
	return failure.During("write the control map", err)
}
