package kernel

import (
	"context"
	"errors"
	"fmt"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/cpu"
	"golang.org/x/sys/unix"

	"github.com/podenroll/podenroll/backend"
)

// inMap reports whether the control map has an entry for the sandbox.
func (s *site) inMap() (bool, error) {
	if s.b.controlMap == nil {
		return false, nil
	}
	err := s.b.controlMap.Lookup(&s.marker.cookie, make([]byte, s.b.controlMap.ValueSize()))
	if errors.Is(err, ebpf.ErrKeyNotExist) {
		return false, nil
	}
	return err == nil, during("read the control map", err)
}

// controlLeft reports whether there is control state to clear.
func (s *site) controlLeft() (bool, error) {
	if s.control {
		return true, nil
	}
	return s.inMap()
}

// inspectControl judges a running sandbox. HooksOwned tells whether anything of
// the other parts is there.
func (s *site) inspectControl(hooksOwned bool) (backend.Finding, error) {
	inMap, err := s.inMap()
	finding := backend.Finding{
		Condition: backend.Current,
		// Where earlier code left programs, it will have set its state too.
		Owned: inMap || s.control || s.marked && !hooksOwned || s.b.cfg.SetControl != nil && hooksOwned && !s.exists,
	}
	switch {
	case s.b.controlMap != nil && !inMap,
		s.b.cfg.SetControl != nil && !s.marker.controlSet,
		s.nothingToAttachTo(backend.Control) != nil:
		finding.Condition = backend.Missing
	case s.b.controlMap != nil && !s.exists, s.b.cfg.SetControl != nil && !s.control:
		finding.Condition = backend.Outdated // the next daemon would not know whose it is
	}
	return finding, err
}

// recordControl notes that ClearControl is due, if the daemon has one.
func (s *site) recordControl() error {
	if s.b.cfg.SetControl == nil || s.control {
		return nil
	}
	if err := makeRecord(s.marker.dir + "/" + controlName); err != nil {
		return err
	}
	s.control = true
	return nil
}

// markForRemoval comes before the removal of an attachment that no marker knows
// of, so that the next daemon can finish the teardown.
func (s *site) markForRemoval() error {
	if s.exists {
		return nil
	}
	if err := s.mark(); err != nil {
		return err
	}
	return s.recordControl()
}

func (s *site) setControl(ctx context.Context) error {
	if s.b.controlMap != nil {
		return s.addToMap()
	}
	if err := s.recordControl(); err != nil || s.b.cfg.SetControl == nil || s.marker.controlSet {
		return err
	}
	err := s.call(ctx, s.b.cfg.SetControl)
	s.marker.controlSet = err == nil
	return err
}

func (s *site) addToMap() error {
	one := make([]byte, s.b.controlMap.ValueSize())
	if cpu.IsBigEndian {
		one[len(one)-1] = 1
	} else {
		one[0] = 1
	}
	err := s.b.controlMap.Update(&s.marker.cookie, one, ebpf.UpdateNoExist)
	switch {
	case errors.Is(err, ebpf.ErrKeyExist):
		return nil
	case errors.Is(err, unix.E2BIG):
		return fmt.Errorf("%w: it has room for %d entries", backend.ErrMapFull, s.b.controlMap.MaxEntries())
	}
	return during("write the control map", err)
}

func (s *site) clearControl(ctx context.Context) error {
	if s.b.controlMap != nil {
		if err := s.b.controlMap.Delete(&s.marker.cookie); err != nil && !errors.Is(err, ebpf.ErrKeyNotExist) {
			return during("write the control map", err)
		}
	}
	if s.b.cfg.ClearControl != nil && s.ns != nil {
		s.marker.controlSet = false
		if err := s.call(ctx, s.b.cfg.ClearControl); err != nil {
			return err
		}
	}
	if s.control {
		if err := remove(s.marker.dir + "/" + controlName); err != nil {
			return err
		}
		s.control = false
	}
	return nil
}

func (s *site) call(ctx context.Context, fn ControlFunc) error {
	return s.ns.run(func() error { return fn(ctx, s.marker.uid, s.ns.sandbox()) })
}
