package kernel

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"syscall"

	"github.com/cilium/ebpf"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/retry"
)

// Entry is one entry of a BPF map. Key and Value have the map's sizes, and the layout that
// its programs expect.
type Entry struct {
	Map        *ebpf.Map
	Key, Value []byte
}

// MapEntries returns a step that keeps a pod's entries in hash maps: say one by
// its cookie, and one for each of its IPs. An entry with another value is overwritten, so keep
// what programs write elsewhere. A full map gives [backend.ErrMapFull]. Keep the maps open.
//
// The entries are also asked for in order to delete them, when the pod has no Labels,
// Annotations or Netns, and its plan may have changed. So the maps and keys may rest
// only on UID, Namespace, Name, ServiceAccount, IPs and Sandbox.Cookie. The value of an IP's key
// must not rest on the sandbox, since two sandboxes of a pod can have the same IP.
// No two pods may have the same key, unless it is by an IP that one has taken from the other.
func MapEntries(entries func(backend.StepPod) []Entry) backend.Step {
	if entries == nil {
		return nil // which New refuses, by the step's name
	}
	return mapEntries(entries)
}

type mapEntries func(backend.StepPod) []Entry

func (m mapEntries) Inspect(_ context.Context, pod backend.StepPod) (backend.Finding, error) {
	finding := backend.Finding{Condition: backend.Current}
	for _, e := range m(pod) {
		if err := e.checkKey(); err != nil {
			return backend.Finding{}, err
		}
		value := make([]byte, e.Map.ValueSize())
		err := e.Map.Lookup(e.Key, value)
		if errors.Is(err, ebpf.ErrKeyNotExist) {
			finding.Condition = backend.Missing
			continue
		}
		if err != nil {
			return backend.Finding{}, fmt.Errorf("read %s: %w", e.mapName(), err)
		}
		finding.Owned = true
		if !bytes.Equal(value, e.Value) {
			finding.Condition = min(finding.Condition, backend.Outdated)
		}
	}
	return finding, nil
}

func (m mapEntries) Ensure(ctx context.Context, pod backend.StepPod) error {
	entries := m(pod)
	for _, e := range entries {
		if err := e.check(); err != nil {
			return err
		}
	}
	for _, e := range entries {
		if err := backend.Checkpoint(ctx, "write"); err != nil {
			return err
		}
		err := e.Map.Update(e.Key, e.Value, ebpf.UpdateAny)
		if errors.Is(err, syscall.E2BIG) {
			return fmt.Errorf("%w: %s has room for %d entries", backend.ErrMapFull, e.mapName(), e.Map.MaxEntries())
		}
		if err != nil {
			return fmt.Errorf("write %s: %w", e.mapName(), err)
		}
	}
	return nil
}

func (m mapEntries) Remove(ctx context.Context, pod backend.StepPod) error {
	for _, e := range m(pod) {
		if err := e.checkKey(); err != nil {
			return err
		}
		if err := backend.Checkpoint(ctx, "delete"); err != nil {
			return err
		}
		if err := e.Map.Delete(e.Key); err != nil && !errors.Is(err, ebpf.ErrKeyNotExist) {
			return fmt.Errorf("delete from %s: %w", e.mapName(), err)
		}
	}
	return nil
}

func (e Entry) checkKey() error {
	switch {
	case e.Map == nil:
		return wrongEntry("an Entry has no Map")
	case e.Map.Type() != ebpf.Hash && e.Map.Type() != ebpf.LRUHash:
		return wrongEntry("%s has the type %s: want Hash or LRUHash", e.mapName(), e.Map.Type())
	case len(e.Key) != int(e.Map.KeySize()):
		return wrongEntry("an Entry's Key has %d bytes, and %s takes %d", len(e.Key), e.mapName(), e.Map.KeySize())
	}
	return nil
}

func (e Entry) check() error {
	if err := e.checkKey(); err != nil {
		return err
	}
	if len(e.Value) != int(e.Map.ValueSize()) {
		return wrongEntry("an Entry's Value has %d bytes, and %s takes %d", len(e.Value), e.mapName(), e.Map.ValueSize())
	}
	return nil
}

func wrongEntry(format string, args ...any) error {
	return retry.Mark(fmt.Errorf(format, args...), retry.Permanent, 0)
}

// mapName leaves out the descriptor's number, which would vary between identical failures.
func (e Entry) mapName() string {
	info, err := e.Map.Info()
	if err != nil || info.Name == "" {
		return "the map"
	}
	return fmt.Sprintf("the map %q", info.Name)
}
