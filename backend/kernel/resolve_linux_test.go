package kernel_test

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel"
	"github.com/podenroll/podenroll/internal/testnet"
)

// pathless returns p as an informer knows it.
func pathless(p *testnet.Pod) backend.Pod { return backend.Pod{UID: p.UID, IPs: p.IPs} }

func (r *rig) startWith(resolvers ...kernel.Resolver) {
	r.Helper()
	r.cfg.Resolvers = r.resolvers(resolvers...)
	r.start()
}

func (r *rig) process(p, network *testnet.Pod) *testnet.Process {
	r.Helper()
	process, err := p.StartProcessIn(network)
	r.must(err)
	return process
}

func (r *rig) wantResolved(pod backend.Pod, want *testnet.Pod) {
	r.Helper()
	sandbox, err := r.daemon.Resolve(r.Context(), pod)
	if err != nil || sandbox.Cookie != want.Cookie {
		r.Fatalf("resolved to %+v and %v, want the cookie %d", sandbox, err, want.Cookie)
	}
}

func (r *rig) wantUnresolved(pod backend.Pod, want error, texts ...string) {
	r.Helper()
	_, err := r.daemon.Resolve(r.Context(), pod)
	r.wantError(err, want, texts...)
}

func TestOneScanServesAllPods(t *testing.T) {
	r := newRig(t)
	proc, dirs := kernel.FromProc(""), kernel.FromNetnsDirs(r.node.NetnsDir)
	r.startWith(kernel.FromPath(), proc, dirs)
	wantScans := func(want uint64) {
		t.Helper()
		if got := kernel.Scans(proc); got != want || kernel.Scans(dirs) != 0 {
			t.Fatalf("%d scans of /proc and %d of the folders, want %d and 0", got, kernel.Scans(dirs), want)
		}
	}
	var pods []*testnet.Pod
	for range 8 {
		p := r.pod(1)
		r.process(p, p)
		pods = append(pods, p)
	}
	for _, p := range slices.Concat(pods, pods) {
		r.must(enroll(t.Context(), r.daemon, pathless(p)))
	}
	wantScans(1)

	late := r.pod(1)
	r.process(late, late)
	r.wantResolved(pathless(late), late)
	wantScans(2)

	// After a restart the markers lead to the sandboxes.
	proc = kernel.FromProc("")
	r.startWith(proc)
	for _, p := range pods {
		r.wantResolved(pathless(p), p)
	}
	wantScans(0)
}

func TestSandboxWithoutProcess(t *testing.T) {
	r := newRig(t)
	r.startWith(kernel.FromProc(""), kernel.FromNetnsDirs(filepath.Join(t.TempDir(), "absent"), r.node.NetnsDir))
	r.must(os.WriteFile(filepath.Join(r.node.NetnsDir, "a-left-by-an-unmount"), nil, 0o600))
	r.must(unix.Mkfifo(filepath.Join(r.node.NetnsDir, "a-fifo"), 0o600))
	r.must(os.Mkdir(filepath.Join(r.node.NetnsDir, "a-folder"), 0o700))
	r.pod(1)
	p := r.pod(1)
	for _, ip := range append(p.IPs, netip.AddrFrom16(p.IPs[0].As16())) {
		r.wantResolved(backend.Pod{UID: p.UID, IPs: []netip.Addr{ip}}, p)
	}
	r.must(p.Close())
	r.wantUnresolved(pathless(p), backend.ErrNoSandbox)
}

func TestOnlyANamespaceWithThePodsIPIsAccepted(t *testing.T) {
	r := newRig(t)
	r.startWith(kernel.FromPath(), kernel.FromProc(""))
	p, neighbour := r.pod(1), r.pod(1)
	r.process(p, nil)       // as CRI-O's monitor
	r.process(p, neighbour) // as a privileged visitor
	r.wantUnresolved(pathless(p), backend.ErrNoSandbox)
	r.wantUnresolved(backend.Pod{UID: p.UID, IPs: p.IPs, NetnsPath: neighbour.NetnsPath}, backend.ErrNoSandbox)

	onHost := backend.Pod{UID: p.UID, IPs: []netip.Addr{netip.MustParseAddr("127.0.0.1")}, NetnsPath: "/proc/thread-self/ns/net"}
	onHost.UID, _ = newIdentity()
	r.wantUnresolved(onHost, backend.ErrNoSandbox)

	r.process(p, p)
	r.wantResolved(pathless(p), p)
}

func TestStaleIPDoesNotLeadToAnotherPod(t *testing.T) {
	eachWrapping(t, func(r *rig) {
		r.startWith(kernel.FromProc(""), kernel.FromNetnsDirs(r.node.NetnsDir))
		uid, _ := newIdentity()

		unenrolled := r.pod(1)
		r.process(unenrolled, unenrolled)
		r.wantUnresolved(backend.Pod{UID: uid, IPs: unenrolled.IPs}, backend.ErrNoSandbox)

		enrolled := r.enroll(r.pod(1))
		r.wantUnresolved(backend.Pod{UID: uid, IPs: enrolled.IPs}, backend.ErrConflict, enrolled.UID)
	})
}

func TestProcessExitsOrPIDIsReused(t *testing.T) {
	r := newRig(t)
	root := t.TempDir()
	r.startWith(kernel.FromProc(root))
	p, other := r.pod(1), r.pod(1)
	process := func(pid string, cgroupOf *testnet.Pod, netns string) {
		r.must(os.MkdirAll(filepath.Join(root, pid, "ns"), 0o700))
		if cgroupOf != nil {
			r.must(os.WriteFile(filepath.Join(root, pid, "cgroup"), []byte("0::/kubepods/pod"+cgroupOf.UID+"/c\n"), 0o600))
		}
		if netns != "" {
			r.must(os.Symlink(netns, filepath.Join(root, pid, "ns", "net")))
		}
	}
	process("10", nil, "")            // exited before its cgroups were read
	process("11", p, "")              // exited after that
	process("12", p, other.NetnsPath) // and its PID went to another pod
	r.wantUnresolved(pathless(p), backend.ErrNoSandbox)
	process("13", p, p.NetnsPath)
	r.wantResolved(pathless(p), p)

	// The rescan must not take the new 13 for the one that it knows.
	r.must(os.Rename(filepath.Join(root, "13"), filepath.Join(root, "exited")))
	process("13", other, other.NetnsPath)
	r.wantResolved(pathless(other), other)
	r.wantUnresolved(pathless(p), backend.ErrNoSandbox)
}

func TestScanUnderProcessChurn(t *testing.T) {
	r := newRig(t)
	r.startWith(kernel.FromProc(""))
	p := r.pod(1)
	churned := make(chan error, 1)
	go func() {
		var err error
		for i := 0; i < 100 && err == nil; i++ {
			var process *testnet.Process
			if process, err = p.StartProcess(); err == nil {
				err = process.Stop()
			}
		}
		churned <- err
	}()
	for len(churned) == 0 {
		if sandbox, err := r.daemon.Resolve(t.Context(), pathless(p)); sandbox.Cookie != p.Cookie && !errors.Is(err, backend.ErrNoSandbox) {
			t.Errorf("resolved to %+v and %v", sandbox, err)
			break
		}
	}
	r.must(<-churned)
}

type failingResolver struct{ err error }

func (f failingResolver) Candidates(context.Context, backend.Pod, bool) ([]string, error) {
	return nil, f.err
}

func TestIncompleteSearchIsNotAbsence(t *testing.T) {
	r := newRig(t)
	p := r.pod(1)
	for resolver, want := range map[kernel.Resolver]error{
		failingResolver{unix.EPERM}:                             unix.EPERM,
		kernel.FromProc(filepath.Join(t.TempDir(), "mistyped")): unix.ENOENT,
	} {
		r.startWith(resolver, kernel.FromPath())
		if _, err := r.daemon.Resolve(t.Context(), pathless(p)); !errors.Is(err, want) || errors.Is(err, backend.ErrNoSandbox) {
			t.Errorf("got %v, want %v", err, want)
		}
		r.wantResolved(p.Pod, p)
	}
}

func TestCallersPathOutranksALingeringSandbox(t *testing.T) {
	eachWrapping(t, func(r *rig) {
		r.startWith(kernel.FromPath())
		old := r.enroll(r.pod(1))
		next := r.pod(1)
		r.must(next.AddIPs(next.Veths[0].Index, old.IPs...))
		r.must(enroll(r.Context(), r.daemon, backend.Pod{UID: old.UID, IPs: old.IPs, NetnsPath: next.NetnsPath}))
		r.wantCurrent(next)
		r.wantCurrent(old) // nothing tells the backend which of the two the pod runs in
	})
}

func TestRunningIsKnownFromTheMarkerAlone(t *testing.T) {
	eachTCMode(t, func(r *rig) {
		r.cfg.XDP = nil // with cls_bpf, no link then vouches for the sandbox
		r.startWith(kernel.FromProc(""))
		p := r.pod(1)
		first := r.process(p, p)
		r.must(enroll(r.Context(), r.daemon, pathless(p)))
		second := r.process(p, p)
		wantRunning := func(want bool, resolvers ...kernel.Resolver) {
			r.Helper()
			r.startWith(resolvers...)
			if report, err := r.daemon.Inspect(r.Context(), p.UID, backend.Sandbox{}); err != nil || report.Running != want {
				r.Fatalf("got %+v and %v, want Running to be %t", report, err, want)
			}
		}
		r.must(first.Stop())
		wantRunning(true, kernel.FromProc(""))
		r.must(second.Stop())
		wantRunning(r.cfg.TCMode == kernel.TCX, kernel.FromProc(""))
		if report, _ := r.daemon.Inspect(r.Context(), p.UID, backend.Sandbox{}); len(report.Others) > 0 {
			r.Fatalf("it lists %v, which it cannot enter", report.Others)
		}
		wantRunning(true, kernel.FromNetnsDirs(r.node.NetnsDir))
		r.must(errors.Join(p.Close(), r.node.Settle()))
		wantRunning(false, kernel.FromProc(""), kernel.FromNetnsDirs(r.node.NetnsDir))
	})
}

func TestNothingKeepsASandboxAlive(t *testing.T) {
	eachTCMode(t, func(r *rig) {
		r.cfg.TCPodEgress = r.programs.TC
		r.startWith(kernel.FromNetnsDirs(r.node.NetnsDir))
		p := r.enroll(r.pod(2))
		r.must(errors.Join(p.Close(), r.node.Settle()))
		r.wantThreadsAtHome()
	})
}

// wantThreadsAtHome checks that all threads are in one network namespace.
func (r *rig) wantThreadsAtHome() {
	r.Helper()
	files, err := filepath.Glob("/proc/self/task/*/ns/net")
	r.must(err)
	seen := map[string]bool{}
	for _, file := range files {
		if ns, err := os.Readlink(file); err == nil {
			seen[ns] = true
		}
	}
	if len(seen) != 1 {
		r.Fatalf("the threads are in the namespaces %v", seen)
	}
}

func TestDaemonOutsideTheHostsNamespace(t *testing.T) {
	eachTCMode(t, func(r *rig) {
		// Here a pod plays the host, so the process is not in the host's namespace.
		host, p := r.pod(0), r.pod(1)
		peer := testnet.Link(p.Veths[0].Peer)
		r.must(r.node.Netlink.LinkSetNsFd(peer, host.FD()))
		r.cfg.HostNetns = host.NetnsPath
		r.start()
		r.wantUnresolved(host.Pod, backend.ErrNoSandbox)
		r.enroll(p)
		r.wantTC(host.Hook(peer.Attrs().Index), r.programs.TCID)
		r.remove(p)
		r.wantTC(host.Hook(peer.Attrs().Index))

		r.cfg.HostNetns = r.node.NetnsDir
		_, err := kernel.New(r.cfg)
		r.wantError(err, nil, fmt.Sprintf("HostNetns %q is not a network namespace", r.node.NetnsDir))
	})
}

func TestSandboxTakenByAStaleIPIsGivenBack(t *testing.T) {
	eachWrapping(t, func(r *rig) {
		r.startWith(kernel.FromProc(""), kernel.FromNetnsDirs(r.node.NetnsDir))
		// The runtime gives a sandbox its IP before its first process.
		p := r.pod(1)
		uid, _ := newIdentity()
		stale := backend.Pod{UID: uid, IPs: p.IPs}
		r.must(enroll(r.Context(), r.daemon, stale))
		r.process(p, p)
		r.wantUnresolved(pathless(p), backend.ErrConflict, uid)

		r.wantUnresolved(stale, backend.ErrNoSandbox)
		for _, sandbox := range []backend.Sandbox{p.Sandbox(), {}} {
			if report, err := r.daemon.Inspect(r.Context(), uid, sandbox); err != nil || report.Running || !report.Owned() {
				r.Fatalf("got %+v and %v, want leftovers in a sandbox that is not running", report, err)
			}
		}
		r.must(remove(r.Context(), r.daemon, uid, backend.Sandbox{}))
		r.wantBare(p)
		r.must(enroll(r.Context(), r.daemon, pathless(p)))
		r.wantCurrent(p)
	})
}

func TestStaleIPDoesNotLeadToAPodWithTwoSandboxes(t *testing.T) {
	r := newRig(t)
	r.startWith(kernel.FromProc(""), kernel.FromNetnsDirs(r.node.NetnsDir))
	p, lingering := r.pod(1), r.pod(1)
	r.process(p, p)
	r.process(p, lingering)
	uid, _ := newIdentity()
	r.wantUnresolved(backend.Pod{UID: uid, IPs: p.IPs}, backend.ErrNoSandbox)
	r.wantUnresolved(backend.Pod{UID: uid, IPs: lingering.IPs}, backend.ErrNoSandbox)
	r.wantResolved(pathless(p), p)
}

func TestVisitorWithTheSameIPCannotTakeASandbox(t *testing.T) {
	eachWrapping(t, func(r *rig) {
		r.startWith(kernel.FromProc(""))
		p, visitor := r.pod(1), r.pod(1)
		r.process(p, p)
		r.must(enroll(r.Context(), r.daemon, pathless(p)))
		r.process(visitor, p)
		r.wantUnresolved(backend.Pod{UID: visitor.UID, IPs: p.IPs}, backend.ErrConflict, p.UID)
		r.wantResolved(pathless(p), p)
		r.wantConditions(p, backend.Current, backend.Current, backend.Current)
	})
}

func TestLeakedNamespaceWithThePodsIPIsNotTaken(t *testing.T) {
	eachWrapping(t, func(r *rig) {
		r.startWith(kernel.FromProc(""), kernel.FromNetnsDirs(r.node.NetnsDir))
		leaked, other := r.pod(1), r.pod(1)
		r.wantResolved(pathless(other), other) // the folder has been scanned
		uid, _ := newIdentity()
		p, err := r.node.NewPod(uid, leaked.IPs, 1)
		r.must(err)
		r.wantUnresolved(pathless(p), nil, "several network namespaces")

		// One that is known to be another pod's leaves no doubt.
		r.process(leaked, leaked)
		r.wantResolved(pathless(p), p)
	})
}

func TestInterfaceThatOutlivesItsSandbox(t *testing.T) {
	r := newRig(t)
	r.cfg.TC = nil
	r.start()
	p, next := r.enroll(r.pod(2)), r.pod(0)
	// As an SR-IOV function, which goes on to the next pod with its XDP link.
	moved := p.Veths[1]
	r.must(p.Netlink.LinkSetNsFd(testnet.Link(moved.Index), next.FD()))
	r.must(next.Netlink.LinkSetUp(testnet.Link(moved.Index)))
	next.Veths = p.Veths[1:]
	p.Veths = p.Veths[:1]
	r.must(errors.Join(p.Close(), r.node.Settle()))

	if report, err := r.daemon.Inspect(t.Context(), p.UID, backend.Sandbox{}); err != nil || report.Running {
		t.Fatalf("got %+v and %v, want a sandbox that is gone", report, err)
	}
	r.remove(p)
	r.wantXDP(next, moved, 0)
	r.enroll(next)
}
