package steptest

import (
	"cmp"
	"context"
	"maps"
	"net/netip"
	"slices"

	"github.com/podenroll/podenroll/backend"
)

// Table returns the kit of a sound step on the host, for scenarios that name a step and bring
// none. It keeps a row for each sandbox, and each IP in a set that knows no owners, as an ipset
// does. Each has a checkpoint before it. A durable one outlives a reboot.
func Table(durable bool) backend.StepKit {
	t := &table{rows: map[rowKey][]netip.Addr{}, members: map[netip.Addr]bool{}}
	kit := backend.StepKit{AllSet: t.allSet, NothingLeft: t.nothingLeft, Tamper: t.tamper}
	if durable {
		kit.New = func() backend.Step { return durableTable{t} }
		return kit
	}
	kit.New = func() backend.Step { return t }
	kit.Reboot = func() {
		clear(t.rows)
		clear(t.members)
	}
	return kit
}

type table struct {
	rows    map[rowKey][]netip.Addr
	members map[netip.Addr]bool
}

type rowKey struct {
	uid    string
	cookie uint64
}

func keyOf(pod *backend.StepPod) rowKey { return rowKey{pod.UID, pod.Sandbox.Cookie} }

func (t *table) allSet(pod backend.StepPod) bool {
	_, hasRow := t.rows[keyOf(&pod)]
	return hasRow && !slices.ContainsFunc(pod.IPs, func(ip netip.Addr) bool { return !t.members[ip] })
}

func (t *table) nothingLeft(pod backend.StepPod) bool {
	_, hasRow := t.rows[keyOf(&pod)]
	return !hasRow && !slices.ContainsFunc(pod.IPs, func(ip netip.Addr) bool { return t.members[ip] })
}

// tamper leaves a row that List needs to find the rest.
func (t *table) tamper(pod backend.StepPod) {
	for _, ip := range pod.IPs {
		delete(t.members, ip)
	}
	if len(pod.IPs) == 0 {
		delete(t.rows, keyOf(&pod))
	}
}

func (t *table) Inspect(_ context.Context, pod backend.StepPod) (backend.Finding, error) {
	finding := backend.Finding{Owned: !t.nothingLeft(pod)}
	if t.allSet(pod) {
		finding.Condition = backend.Current
	}
	return finding, nil
}

func (t *table) Ensure(ctx context.Context, pod backend.StepPod) error {
	if err := backend.Checkpoint(ctx, "add the row"); err != nil {
		return err
	}
	t.rows[keyOf(&pod)] = pod.IPs
	if err := backend.Checkpoint(ctx, "add the IPs"); err != nil {
		return err
	}
	for _, ip := range pod.IPs {
		t.members[ip] = true
	}
	return nil
}

func (t *table) Remove(ctx context.Context, pod backend.StepPod) error {
	if err := backend.Checkpoint(ctx, "delete the IPs"); err != nil {
		return err
	}
	for _, ip := range pod.IPs {
		delete(t.members, ip)
	}
	if err := backend.Checkpoint(ctx, "delete the row"); err != nil {
		return err
	}
	delete(t.rows, keyOf(&pod))
	return nil
}

type durableTable struct{ *table }

func (t durableTable) List(context.Context) (held []backend.StepPod, _ error) {
	byAge := func(a, b rowKey) int { return cmp.Compare(a.cookie, b.cookie) }
	for _, key := range slices.SortedFunc(maps.Keys(t.rows), byAge) {
		held = append(held, backend.StepPod{UID: key.uid, Sandbox: backend.Sandbox{Cookie: key.cookie}, IPs: t.rows[key]})
	}
	return held, nil
}
