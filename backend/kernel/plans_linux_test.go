package kernel_test

import (
	"context"
	"errors"
	"os"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel"
	"github.com/podenroll/podenroll/internal/testnet"
)

func targetOf(p *testnet.Pod, plan string) backend.Target {
	return backend.Target{UID: p.UID, Namespace: "shop", Name: "web", IPs: p.IPs, Plan: plan}
}

func (r *rig) try(p *testnet.Pod, plan string) (backend.Report, error) {
	return testnet.Attempt(r.Context(), r.daemon, targetOf(p, plan), p.Sandbox())
}

func (r *rig) give(p *testnet.Pod, plan string) backend.Report {
	r.Helper()
	report, err := r.try(p, plan)
	r.must(err)
	return report
}

// leave tears a pod down as a daemon does that knows only its UID.
func (r *rig) leave(p *testnet.Pod, plan string) {
	r.Helper()
	_, err := testnet.Attempt(r.Context(), r.daemon, backend.Target{UID: p.UID, Plan: plan, Leaving: true}, backend.Sandbox{})
	r.must(err)
	for _, path := range []string{r.marker(p), r.cfg.PinPath + "/notes/" + p.UID} {
		if _, err := os.Lstat(path); !errors.Is(err, os.ErrNotExist) {
			r.Fatalf("%s is still there: %v", path, err)
		}
	}
}

func (r *rig) destroy(p *testnet.Pod) {
	r.Helper()
	r.must(errors.Join(p.Close(), r.node.Settle()))
}

// withoutBuiltIns leaves the Config with no program and no control state.
func (r *rig) withoutBuiltIns() {
	r.cfg.XDP, r.cfg.TC, r.cfg.ControlMap = nil, nil, nil
}

func TestInvalidPlansAreNamed(t *testing.T) {
	r := newRig(t)
	xdp, tc := r.programs.XDP, r.programs.TC
	r.withoutBuiltIns()
	r.cfg.Steps = map[string]backend.Step{"step": funcStep{}}
	for want, plan := range map[string][]kernel.Part{
		"at least one part":                      {},
		`"authz": XDP is set, so Name must be`:   {{Name: "authz", XDP: xdp}},
		"XDP is a program of type SchedCLS":      {{Name: "xdp", XDP: tc}},
		`"a": Inbound is a program of type XDP`:  {{Name: "a", Inbound: xdp}},
		`"a": Outbound is a program of type XDP`: {{Name: "a", Outbound: xdp}},
		"takes only XDP":                         {{Name: "xdp", XDP: xdp, Inbound: tc}},
		"takes no program":                       {{Name: "control", Inbound: tc}},
		"Cgroup has the type SchedCLS":           {{Name: "a", Cgroup: tc}},
		"CgroupAttach is set":                    {{Name: "a", Inbound: tc, CgroupAttach: ebpf.AttachCGroupSockOps}},
		"there is no step of that name":          {{Name: "a"}},
		"a step of that name too":                {{Name: "step", Inbound: tc}},
		`"a" and "tc" have the same program`:     {{Name: "a", Inbound: tc}, {Name: "tc", Inbound: tc}},
		"for which Config has nothing":           {{Name: "xdp"}, {Name: "tc"}},
		`"../a" is no name`:                      {{Name: "../a", Inbound: tc}},
	} {
		r.cfg.Plan = plan
		_, err := kernel.New(r.cfg)
		r.wantError(err, nil, "Plan: ", want)
	}
	r.cfg.Plan = nil
	r.cfg.Steps["entries"] = kernel.MapEntries(nil)
	_, err := kernel.New(r.cfg)
	r.wantError(err, nil, `Steps: the step "entries" is nil`)
}

func TestNoPodIsEnforcedByLeavingItsPlanOut(t *testing.T) {
	r := newRig(t)
	p := r.pod(1)
	r.start()
	_, err := r.try(p, "named")
	r.wantError(err, backend.ErrUnknownPlan, "LoadPlan is nil")

	r.withoutBuiltIns()
	r.cfg.LoadPlan = func(context.Context, string) ([]kernel.Part, error) { return nil, nil }
	r.start()
	_, err = r.try(p, "")
	r.wantError(err, backend.ErrUnknownPlan, "no default")
	_, err = r.try(p, "named")
	r.wantError(err, nil, `plan "named": a plan needs at least one part`)
	_, err = r.daemon.Inspect(t.Context(), p.UID, p.Sandbox())
	r.wantError(err, nil, "Dataplane")
}

func TestAPlanIsLoadedOnceUntilItIsUnloaded(t *testing.T) {
	r := newRig(t)
	var loads atomic.Int32
	var loaded *testnet.Programs
	r.cfg.LoadPlan = func(context.Context, string) (_ []kernel.Part, err error) {
		if loads.Add(1) == 1 {
			return nil, errors.New("not yet")
		}
		loaded, err = testnet.LoadPrograms()
		return []kernel.Part{{Name: "xdp", XDP: loaded.XDP}, {Name: "tc"}}, err
	}
	r.start()
	pods := []*testnet.Pod{r.pod(1), r.pod(1), r.pod(1), r.pod(1)}
	_, err := r.try(pods[0], "own")
	r.wantError(err, nil, `plan "own": not yet`)
	r.enroll(pods[0])
	r.withoutGap(func() {
		var group sync.WaitGroup
		for _, p := range pods {
			group.Add(1)
			go func() {
				defer group.Done()
				if _, err := r.try(p, "own"); err != nil {
					t.Error(err)
				}
			}()
		}
		group.Wait()
	}, pods[0])
	first := loaded
	r.must(errors.Join(first.Close(), r.daemon.Unload("own"), r.daemon.Unload("never loaded")))
	r.wantXDP(pods[0], pods[0].Veths[0], first.XDPID)
	for _, p := range pods[1:] {
		r.leave(p, "own")
	}
	if loads.Load() != 2 {
		t.Fatalf("LoadPlan was called %d times, want a failure and one more", loads.Load())
	}

	r.withoutGap(func() { r.give(pods[0], "own") }, pods[0])
	r.closeLater(loaded)
	r.wantXDP(pods[0], pods[0].Veths[0], loaded.XDPID)
	r.must(testnet.Eventually(func() error {
		prog, err := ebpf.NewProgramFromID(first.XDPID)
		if errors.Is(err, os.ErrNotExist) {
			return nil
		}
		return errors.Join(errors.New("the unloaded plan's program is still loaded"), err, prog.Close())
	}))
}

func TestUnloadIsSafeBesideCalls(t *testing.T) {
	r := newRig(t)
	r.cfg.LoadPlan = func(context.Context, string) ([]kernel.Part, error) {
		return []kernel.Part{{Name: "step"}, {Name: "xdp", XDP: r.programs.XDP}}, nil
	}
	unload := func(context.Context, backend.StepPod) error { return r.daemon.Unload("own") }
	r.cfg.Steps = map[string]backend.Step{"step": funcStep{inspect: unload, ensure: unload}}
	r.start()
	warm, p := r.pod(1), r.pod(1)
	r.give(warm, "own")
	before := r.count("/proc/self/fd")
	r.give(p, "own")
	r.wantXDP(p, p.Veths[0], r.programs.XDPID)
	if after := r.count("/proc/self/fd"); after > before {
		t.Errorf("%d descriptors are open, and %d were", after, before)
	}
}

func TestAPlansProgramsMayBeClosedRightAfterUnload(t *testing.T) {
	r := newRig(t)
	unloaded := make(chan error, 1)
	r.cfg.LoadPlan = func(context.Context, string) ([]kernel.Part, error) {
		own, err := r.programs.XDP.Clone()
		go func() { unloaded <- errors.Join(r.daemon.Unload("own"), own.Close()) }()
		for range 1000 {
			runtime.Gosched() // an Unload that does not wait gets its chance
		}
		return []kernel.Part{{Name: "xdp", XDP: own}}, err
	}
	r.start()
	p := r.pod(1)
	session := r.daemon.Open(backend.Target{UID: p.UID, IPs: p.IPs, Plan: "own"})
	defer session.Close()
	r.must(errors.Join(session.Attach(t.Context(), p.Sandbox(), "xdp"), <-unloaded))
	r.wantXDP(p, p.Veths[0], r.programs.XDPID)
}

func TestOnePartFailsWhileAnotherAttaches(t *testing.T) {
	r := newRig(t)
	r.cfg.Plan = []kernel.Part{{Name: "xdp"}, {Name: "tc"}}
	r.start()
	p := r.pod(1)
	foreign, _ := r.passProgram(ebpf.XDP, "foreign")
	r.must(p.SetXDP(p.Veths[0], foreign, link.XDPDriverMode))
	_, err := r.try(p, "")
	r.wantError(err, backend.ErrOccupied)
	if in, out := r.leaks(p, p.Veths[0]); !in || out {
		t.Errorf("forbidden packets pass to the pod: %t, and from it: %t, want only the first", in, out)
	}
}

func TestSessionsLeakNothingAndKeepNoSandboxAlive(t *testing.T) {
	r := newRig(t)
	r.cfg.Plan = []kernel.Part{{Name: "control"}, {Name: "xdp"}, {Name: "tc"}}
	r.start()
	r.give(r.pod(1), "")
	open := func(p *testnet.Pod) backend.Session {
		session := r.daemon.Open(targetOf(p, ""))
		_, err := session.Resolve(t.Context(), p.Pod)
		r.must(err)
		_, err = session.Inspect(t.Context(), p.Sandbox())
		r.must(errors.Join(err, session.Attach(t.Context(), p.Sandbox(), "xdp")))
		return session
	}
	closed, called, abandoned := r.pod(1), r.pod(1), r.pod(1)
	before := r.count("/proc/self/fd")
	session := open(closed)
	if held := r.count("/proc/self/fd") - before; held != 2 {
		t.Errorf("a session holds %d descriptors, want the namespace and a socket", held)
	}
	session.Close()
	session.Close()
	_, err := session.Inspect(t.Context(), closed.Sandbox())
	r.wantError(err, nil, "closed")
	if after := r.count("/proc/self/fd"); after != before {
		t.Errorf("%d descriptors are open, and %d were", after, before)
	}
	r.destroy(closed)

	session = open(called)
	r.must(called.Close())
	if _, err := r.node.Netlink.LinkByIndex(called.Veths[0].Peer); err != nil {
		t.Fatalf("the session should be keeping the namespace: %v", err)
	}
	r.wantError(session.Attach(t.Context(), called.Sandbox(), "tc"), backend.ErrNoSandbox)
	r.must(r.node.Settle())

	open(abandoned)
	r.stop()
	r.destroy(abandoned)
}

func TestAnAttachSeesWhatHasChangedSinceTheInspection(t *testing.T) {
	r := newRig(t)
	r.start()
	p := r.pod(1)
	foreign, _ := r.passProgram(ebpf.XDP, "foreign")
	session := r.daemon.Open(targetOf(p, ""))
	defer session.Close()
	for _, holder := range []*ebpf.Program{foreign, nil} {
		_, err := session.Inspect(t.Context(), p.Sandbox())
		r.must(errors.Join(err, p.SetXDP(p.Veths[0], holder, link.XDPDriverMode)))
		if err := session.Attach(t.Context(), p.Sandbox(), "xdp"); errors.Is(err, backend.ErrOccupied) != (holder != nil) {
			t.Fatalf("with the hook held by %v, got %v", holder, err)
		}
	}
	r.wantXDP(p, p.Veths[0], r.programs.XDPID)
	r.must(p.AddVeth())
	if report, err := session.Inspect(t.Context(), p.Sandbox()); err != nil || report.Parts[backend.XDP].Condition != backend.Missing {
		t.Errorf("the next inspection misses a new interface: %+v, %v", report, err)
	}
}

func TestXDPByNetlink(t *testing.T) {
	for _, mode := range []kernel.XDPMode{kernel.XDPAuto, kernel.XDPGeneric} {
		t.Run(string(mode), func(t *testing.T) {
			r := newRig(t)
			r.cfg.XDPMode = mode
			r.start()
			byLink := r.enroll(r.pod(1))
			r.cfg.XDPNetlink = true
			r.start()
			byNetlink, taken := r.enroll(r.pod(1)), r.pod(1)
			r.withoutGap(func() {
				r.upgrade()
				r.enroll(byLink)
				r.enroll(byNetlink)
			}, byLink, byNetlink)
			for p, wantLink := range map[*testnet.Pod]bool{byLink: true, byNetlink: false} {
				r.wantCurrent(p)
				_, err := os.Lstat(r.pin(p, "xdp"))
				shown := r.inspect(p).Hooks[0].Mode
				if (err == nil) != wantLink || strings.HasSuffix(shown, ", by link") != wantLink || strings.HasPrefix(shown, "generic") != (mode == kernel.XDPGeneric) {
					t.Errorf("want a link: %t; the mode is %q, and its pin gives %v", wantLink, shown, err)
				}
			}

			foreign, id := r.passProgram(ebpf.XDP, "foreign")
			for _, foreignMode := range []link.XDPAttachFlags{link.XDPDriverMode, link.XDPGenericMode} {
				session := r.daemon.Open(targetOf(taken, ""))
				_, err := session.Inspect(t.Context(), taken.Sandbox()) // which finds the hook empty
				r.must(errors.Join(err, taken.SetXDP(taken.Veths[0], foreign, foreignMode)))
				r.wantError(session.Attach(t.Context(), taken.Sandbox(), "xdp"), backend.ErrOccupied)
				session.Close()
				r.remove(taken)
				r.wantXDP(taken, taken.Veths[0], id)
				r.must(taken.SetXDP(taken.Veths[0], nil, foreignMode))
			}

			r.cfg.XDPNetlink = false
			r.start()
			r.wantConditions(byNetlink, backend.Current, backend.Current, backend.Current)
			r.remove(byNetlink)
			r.wantBare(byNetlink)
		})
	}
}

// The first inspection of a new sandbox uses the list of interfaces that Resolve has read.
func TestAnInterfaceThatComesDuringAnAttemptIsNotOverlooked(t *testing.T) {
	r := newRig(t)
	r.startWith(kernel.FromNetnsDirs(r.node.NetnsDir))
	p := r.pod(1)
	session := r.daemon.Open(targetOf(p, ""))
	defer session.Close()
	sandbox, err := session.Resolve(t.Context(), pathless(p))
	r.must(err)
	r.must(p.AddVeth())
	attempt := func() backend.Report {
		_, err := session.Inspect(t.Context(), sandbox)
		r.must(err)
		for _, part := range []backend.Part{backend.Control, backend.XDP, backend.TC} {
			r.must(session.Attach(t.Context(), sandbox, part.String()))
		}
		report, err := session.Inspect(t.Context(), sandbox)
		r.must(err)
		return report
	}
	report := attempt()
	if toPod, fromPod := r.leaks(p, p.Veths[1]); report.Protected() == (toPod || fromPod) {
		t.Fatalf("Protected is %t, and packets pass: %t to the pod, %t from it", report.Protected(), toPod, fromPod)
	}
	attempt()
	r.wantCurrent(p)
}
