package kernel_test

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/backendtest"
	"github.com/podenroll/podenroll/backend/kernel"
	"github.com/podenroll/podenroll/internal/testnet"
)

// funcStep holds nothing, and calls those of its functions that are set.
type funcStep struct {
	inspect, ensure, remove func(context.Context, backend.StepPod) error
}

func callIfSet(ctx context.Context, fn func(context.Context, backend.StepPod) error, pod backend.StepPod) error {
	if fn == nil {
		return nil
	}
	return fn(ctx, pod)
}

func (s funcStep) Inspect(ctx context.Context, pod backend.StepPod) (backend.Finding, error) {
	return backend.Finding{Condition: backend.Current}, callIfSet(ctx, s.inspect, pod)
}

func (s funcStep) Ensure(ctx context.Context, pod backend.StepPod) error {
	return callIfSet(ctx, s.ensure, pod)
}

func (s funcStep) Remove(ctx context.Context, pod backend.StepPod) error {
	return callIfSet(ctx, s.remove, pod)
}

func TestAStepRunsInTheSandboxAndGetsItsDescriptor(t *testing.T) {
	r := newRig(t)
	p := r.pod(1)
	r.withoutBuiltIns()
	handedOver := -1
	setAlias := func(alias string) func(context.Context, backend.StepPod) error {
		return func(_ context.Context, pod backend.StepPod) (err error) {
			if handedOver < 0 {
				handedOver, err = unix.FcntlInt(uintptr(pod.Netns.FD()), unix.F_DUPFD_CLOEXEC, 0)
			}
			return errors.Join(err, pod.Netns.Do(func() error { return netlink.LinkSetAlias(testnet.Link(1), alias) }))
		}
	}
	r.cfg.Steps = map[string]backend.Step{"rules": funcStep{ensure: setAlias("set"), remove: setAlias("removed")}}
	wantAlias := func(want string) {
		t.Helper()
		inPod, err1 := p.Netlink.LinkByIndex(1)
		onHost, err2 := r.node.Netlink.LinkByIndex(1)
		r.must(errors.Join(err1, err2))
		if inPod.Attrs().Alias != want || onHost.Attrs().Alias != "" {
			t.Fatalf("the pod's loopback has the alias %q and the host's %q, want %q and none", inPod.Attrs().Alias, onHost.Attrs().Alias, want)
		}
	}
	r.start()
	r.give(p, "")
	wantAlias("set")
	got, err1 := os.Readlink(fmt.Sprint("/proc/self/fd/", handedOver))
	var stat, want unix.Stat_t
	r.must(errors.Join(err1, unix.Fstat(handedOver, &stat), unix.Fstat(p.FD(), &want), unix.Close(handedOver)))
	if stat.Ino != want.Ino {
		t.Errorf("the step was handed %s", got)
	}
	r.start()
	r.leave(p, "")
	wantAlias("removed")
}

// table is a map with an entry by cookie, and one for each IP. The value is the UID's last byte.
type table struct{ *ebpf.Map }

func (r *rig) table(room uint32) table {
	m, err := ebpf.NewMap(&ebpf.MapSpec{Name: "managed", Type: ebpf.Hash, KeySize: 16, ValueSize: 1, MaxEntries: room})
	r.must(err)
	r.closeLater(m)
	return table{m}
}

func cookieKey(cookie uint64) []byte {
	return binary.NativeEndian.AppendUint64(make([]byte, 8), cookie)
}

func ipKey(ip netip.Addr) []byte { return netip.AddrFrom16(ip.As16()).AsSlice() }

func (m table) entries(pod backend.StepPod) []kernel.Entry {
	value := []byte{pod.UID[len(pod.UID)-1]}
	entries := []kernel.Entry{{Map: m.Map, Key: cookieKey(pod.Sandbox.Cookie), Value: value}}
	for _, ip := range pod.IPs {
		entries = append(entries, kernel.Entry{Map: m.Map, Key: ipKey(ip), Value: value})
	}
	return entries
}

// held counts the pod's entries that the map has, with the pod's value.
func (m table) held(pod backend.StepPod) (n int) {
	for _, e := range m.entries(pod) {
		if value, _ := m.LookupBytes(e.Key); len(value) == 1 && value[0] == e.Value[0] {
			n++
		}
	}
	return n
}

func (r *rig) startWithStep(step backend.Step) {
	r.withoutBuiltIns()
	r.cfg.Steps = map[string]backend.Step{"entries": step}
	r.start()
}

func (r *rig) wantEntries(m table, p *testnet.Pod, want int) {
	r.Helper()
	if got := m.held(backend.StepPod{UID: p.UID, IPs: p.IPs, Sandbox: p.Sandbox()}); got != want {
		r.Fatalf("the map has %d of the pod's entries, want %d", got, want)
	}
}

func TestEntriesGoAfterTheSandboxAndARestartButNotFromAnIPsNextHolder(t *testing.T) {
	r := newRig(t)
	m := r.table(8)
	r.startWithStep(kernel.MapEntries(m.entries))
	old := r.pod(1)
	r.give(old, "")
	r.wantEntries(m, old, 3)
	note, err := os.Readlink(fmt.Sprintf("%s/notes/%s/entries@%d", r.cfg.PinPath, old.UID, old.Cookie))
	want := fmt.Sprintf(`{"uid":%q,"cookie":%d,"step":"entries","serial":1,"namespace":"shop","name":"web","ips":["%s","%s"]}`, old.UID, old.Cookie, old.IPs[0], old.IPs[1])
	if err != nil || note != want {
		t.Errorf("the note is %s (%v), want %s", note, err, want)
	}
	r.destroy(old)

	r.start()
	uid, _ := newIdentity()
	next, err := r.node.NewPod(uid, old.IPs[:1], 1)
	r.must(err)
	r.give(next, "")
	r.start()
	r.wantEntries(m, old, 2)
	r.leave(old, "")
	r.wantEntries(m, old, 0)
	r.wantEntries(m, next, 2)

	r.stop()
	r.must(kernel.Uninstall(r.cfg, func(daemon *kernel.Backend) error {
		session := daemon.Open(backend.Target{UID: next.UID, Leaving: true})
		defer session.Close()
		return session.Detach(t.Context(), backend.Sandbox{}, "entries")
	}))
	r.wantEntries(m, next, 0)
	if left, err := os.ReadDir(r.cfg.PinPath); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the pin folder is left, with %v", left)
	}
}

func TestEntriesAreRepairedAndTheirErrorsNamed(t *testing.T) {
	r := newRig(t)
	m := r.table(4)
	spoil := func(*kernel.Entry) {}
	r.startWithStep(kernel.MapEntries(func(pod backend.StepPod) []kernel.Entry {
		entries := m.entries(pod)
		spoil(&entries[0])
		return entries
	}))
	p, second := r.pod(1), r.pod(1)
	r.give(p, "")
	session := r.daemon.Open(targetOf(p, ""))
	defer session.Close()
	for want, tamper := range map[backend.Condition]func() error{
		backend.Outdated: func() error { return m.Put(ipKey(p.IPs[0]), []byte{0}) },
		backend.Missing:  func() error { return m.Delete(ipKey(p.IPs[0])) },
	} {
		r.must(tamper())
		if report, err := session.Inspect(t.Context(), p.Sandbox()); err != nil || report.Named[0].Condition != want {
			t.Errorf("got %+v and %v, want %v", report.Named, err, want)
		}
		r.give(p, "")
		r.wantEntries(m, p, 3)
	}
	_, err := r.try(second, "")
	r.wantError(err, backend.ErrMapFull, `"managed" has room for 4`)
	r.leave(second, "")
	r.wantEntries(m, second, 0)

	for want, wrong := range map[string]func(*kernel.Entry){
		`Key has 3 bytes, and the map "managed" takes 16`:  func(e *kernel.Entry) { e.Key = e.Key[:3] },
		`Value has 0 bytes, and the map "managed" takes 1`: func(e *kernel.Entry) { e.Value = nil },
		"has no Map": func(e *kernel.Entry) { e.Map = nil },
	} {
		spoil = wrong
		_, err := r.try(p, "")
		r.wantError(err, nil, want)
	}
}

func TestMapEntriesKeepsTheContractOfAStep(t *testing.T) {
	r := newRig(t)
	backendtest.RunStep(t, func() backend.StepKit {
		m := r.table(64)
		return backend.StepKit{
			New:         func() backend.Step { return kernel.MapEntries(m.entries) },
			AllSet:      func(pod backend.StepPod) bool { return m.held(pod) == 1+len(pod.IPs) },
			NothingLeft: func(pod backend.StepPod) bool { return m.held(pod) == 0 },
			Tamper:      func(pod backend.StepPod) { _ = m.Delete(cookieKey(pod.Sandbox.Cookie)) },
			Reboot: func() {
				for key, _ := m.NextKeyBytes(nil); key != nil; key, _ = m.NextKeyBytes(nil) {
					r.must(m.Delete(key))
				}
			},
		}
	})
}
