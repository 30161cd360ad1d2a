package kernel_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel"
	"github.com/podenroll/podenroll/internal/testnet"
)

// describeTree lists all that is in a folder, down to inodes and times of change.
func describeTree(root string) (lines []string, err error) {
	err = filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
		var stat unix.Stat_t
		err = errors.Join(err, unix.Lstat(path, &stat))
		target, _ := os.Readlink(path)
		lines = append(lines, fmt.Sprint(path, " ", stat.Ino, stat.Mode, stat.Ctim, " ", target))
		return err
	})
	return lines, err
}

// changesNothing checks that the bpffs and the pods' hooks are after look as they were before.
func (r *rig) changesNothing(look func(), pods ...*testnet.Pod) {
	r.Helper()
	describe := func() []string {
		lines, err := describeTree(r.node.BPFFS)
		r.must(err)
		for _, p := range pods {
			xdp, err := p.XDP(p.Veths[0])
			r.must(err)
			lines = append(lines, fmt.Sprint("XDP ", xdp))
			inPod := p.Hook(p.Veths[0].Index)
			for _, hook := range []testnet.TCHook{r.peer(p), r.peer(p).Egress(), inPod, inPod.Egress()} {
				programs, err := hook.Programs()
				r.must(err)
				lines = append(lines, fmt.Sprint(programs))
			}
		}
		return lines
	}
	before := describe()
	look()
	if diff := cmp.Diff(before, describe()); diff != "" {
		r.Fatalf("an observer has changed the node:\n%s", diff)
	}
}

// observer starts one with a load of its own of the test programs.
func (r *rig) observer(change func(*kernel.Config)) *kernel.Backend {
	r.Helper()
	programs, err := testnet.LoadPrograms()
	r.must(err)
	r.closeLater(programs)
	cfg := r.cfg
	cfg.Observe, cfg.XDP, cfg.TC = true, programs.XDP, programs.TC
	change(&cfg)
	observer, err := kernel.New(cfg)
	r.must(err)
	r.closeLater(observer)
	if info, err := programs.XDP.Info(); err != nil {
		r.Fatal(err)
	} else if maps, _ := info.MapIDs(); len(maps) != 1 {
		r.Fatalf("the observer's program has the maps %v: it has been claimed", maps)
	}
	return observer
}

func (r *rig) wantObserved(observer *kernel.Backend, pod backend.Pod, want string) {
	r.Helper()
	session := observer.Open(backend.Target{UID: pod.UID, Namespace: "shop", Name: "web", IPs: pod.IPs})
	defer session.Close()
	sandbox, err := session.Resolve(r.Context(), pod)
	r.must(err)
	report, err := session.Inspect(r.Context(), sandbox)
	r.must(err)
	var got []backend.Condition
	for _, part := range report.Named {
		got = append(got, part.Condition)
	}
	if fmt.Sprintf("%v", got) != want {
		r.Fatalf("the observer finds %v, want %s", got, want)
	}
	r.wantError(session.Attach(r.Context(), sandbox, "xdp"), errors.ErrUnsupported, "Observe")
	r.wantError(session.Detach(r.Context(), sandbox, "entries"), errors.ErrUnsupported, "Observe")
	r.wantError(observer.Attach(r.Context(), pod.UID, sandbox, backend.TC), errors.ErrUnsupported)
	r.wantError(observer.Detach(r.Context(), pod.UID, sandbox, backend.TC), errors.ErrUnsupported)
}

func TestAnObserverFollowsADaemonAndChangesNothing(t *testing.T) {
	eachTCMode(t, func(r *rig) {
		r.cfg.Steps = map[string]backend.Step{"entries": kernel.MapEntries(r.table(8).entries)}
		r.cfg.Plan = []kernel.Part{{Name: "control"}, {Name: "xdp"}, {Name: "tc"}, {Name: "entries"}}
		p := r.pod(1)
		var early *kernel.Backend
		wantListed := func(want int) {
			if uids, err := early.List(r.Context()); err != nil || len(uids) != want {
				r.Fatalf("the observer lists %v, with %v", uids, err)
			}
		}
		r.changesNothing(func() {
			early = r.observer(func(*kernel.Config) {})
			r.wantObserved(early, p.Pod, "[missing missing missing missing]")
			wantListed(0)
		}, p)

		r.start()
		r.give(p, "")
		// A daemon that acts would store another path to the namespace.
		elsewhere := p.Pod
		elsewhere.NetnsPath, elsewhere.Added = fmt.Sprint("/proc/self/fd/", p.FD()), true
		other, _ := r.passProgram(ebpf.XDP, "other")
		r.changesNothing(func() {
			r.wantObserved(early, elsewhere, "[current current current current]")
			wantListed(1)
			late := r.observer(func(cfg *kernel.Config) { cfg.XDP = other })
			r.wantObserved(late, p.Pod, "[current outdated current current]")
			r.must(late.Close())
			cfg := r.cfg
			cfg.Observe = true
			r.wantError(kernel.Uninstall(cfg, func(*kernel.Backend) error { return nil }), nil, "Observe")
		}, p)
		before, err := describeTree(r.node.BPFFS)
		_, resolveErr := r.daemon.Resolve(r.Context(), elsewhere)
		after, afterErr := describeTree(r.node.BPFFS)
		if err := errors.Join(err, resolveErr, afterErr); err != nil || cmp.Equal(before, after) {
			r.Fatalf("the comparison misses the write of a daemon that acts (%v)", err)
		}

		r.leave(p, "")
		r.wantObserved(early, p.Pod, "[missing missing missing missing]")
		wantListed(0)
	})
}

func TestAnObserverKnowsEarlierCodesProgramsByTheirCode(t *testing.T) {
	r := newRig(t)
	m := r.table(8)
	entries := kernel.MapEntries(m.entries)
	r.cfg.Steps = map[string]backend.Step{"entries": entries}
	r.cfg.Plan = []kernel.Part{{Name: "control"}, {Name: "xdp"}, {Name: "tc"}, {Name: "entries"}}
	p := r.pod(1)
	r.must(errors.Join(
		r.cfg.ControlMap.Put(p.Cookie, uint32(1)),
		p.SetXDP(p.Veths[0], r.programs.XDP, link.XDPDriverMode),
		r.peer(p).AddFilter(r.programs.TC, 7, unix.ETH_P_ALL),
		entries.Ensure(context.Background(), backend.StepPod{UID: p.UID, IPs: p.IPs, Sandbox: p.Sandbox()}),
	))
	other, _ := r.passProgram(ebpf.SchedCLS, "other")
	r.changesNothing(func() {
		r.wantObserved(r.observer(func(*kernel.Config) {}), p.Pod, "[current missing missing current]")
		r.cfg.TakeOver = []string{testnet.XDPName, testnet.TCName}
		r.wantObserved(r.observer(func(*kernel.Config) {}), p.Pod, "[current current current current]")
		r.wantObserved(r.observer(func(cfg *kernel.Config) { cfg.TC = other }), p.Pod, "[current current outdated current]")
	}, p)
}

func TestAnObserversLoadPinsNothingAndReadsTheSharedMap(t *testing.T) {
	r := newObjectRig(t)
	observe := func() *kernel.Backend {
		before, err := describeTree(r.node.BPFFS)
		r.must(err)
		watcher := r
		watcher.cfg.Observe = true
		observer, err := watcher.load(pinnedByName)
		r.must(err)
		t.Cleanup(func() { r.must(observer.Close()) })
		if after, err := describeTree(r.node.BPFFS); err != nil || !cmp.Equal(before, after) {
			t.Fatalf("the bpffs has changed (%v):\n%s", err, cmp.Diff(before, after))
		}
		return observer
	}
	observe()
	daemon, err := r.load(pinnedByName)
	r.must(err)
	defer daemon.Close()
	p := (&rig{T: t, node: r.node}).pod(1)
	observer := observe()
	for _, enrolled := range []bool{false, true} {
		if enrolled {
			r.must(enroll(t.Context(), daemon, p.Pod))
		}
		report, err := observer.Inspect(t.Context(), p.UID, p.Sandbox())
		if err != nil || report.Enforced() != enrolled || report.Parts[backend.Control].Owned != enrolled {
			t.Errorf("enrolled: %t; the observer finds %+v, %v", enrolled, report.Parts, err)
		}
	}
}
