package kernel_test

import (
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel"
	"github.com/podenroll/podenroll/internal/testnet"
)

func TestPreflight(t *testing.T) {
	r := newRig(t)
	p := r.pod(1)
	r.process(p, p)
	r.cfg.Resolvers = []kernel.Resolver{kernel.FromProc(""), kernel.FromNetnsDirs(r.node.NetnsDir)}
	verdicts := func(cfg kernel.Config) map[string]kernel.Verdict {
		got := map[string]kernel.Verdict{}
		for _, check := range kernel.Preflight(cfg) {
			got[check.Name] = check.Verdict
			if check.Found == "" || (check.Advice == "") != (check.Verdict == kernel.CheckOK) {
				t.Errorf("want a finding, and advice just when it is needed: %+v", check)
			}
		}
		return got
	}
	want := map[string]kernel.Verdict{
		"capabilities": "ok", "kernel": "ok", "xdp": "ok", "tcx": "ok", "cls_bpf": "ok", "bpffs": "ok", "proc": "ok", "netns folders": "ok",
		"host network": "warning", // the tests have a namespace of their own
	}
	if !testnet.HaveTCX() {
		want["tcx"] = "warning"
	}
	if diff := cmp.Diff(want, verdicts(r.cfg)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	if made := r.tree(r.node.BPFFS); slices.Contains(made, "daemon") {
		t.Errorf("Preflight made %q", made)
	}
	r.wantThreadsAtHome()

	empty, unpropagated, newer := t.TempDir(), t.TempDir(), r.node.BPFFS+"/newer"
	r.must(os.WriteFile(unpropagated+"/cni-1", nil, 0o600))
	r.must(os.Mkdir(newer, 0o700))
	r.must(os.Symlink("2", newer+"/version"))
	with := func(resolver kernel.Resolver) kernel.Config {
		return kernel.Config{Resolvers: []kernel.Resolver{resolver}}
	}
	for _, c := range []struct {
		cfg   kernel.Config
		check string
		want  kernel.Verdict
	}{
		{kernel.Config{}, "bpffs", "failed"},
		{kernel.Config{PinPath: empty}, "bpffs", "failed"},
		{kernel.Config{PinPath: newer}, "bpffs", "failed"},
		{kernel.Config{HostNetns: empty}, "host network", "failed"},
		{with(kernel.FromProc(empty)), "proc", "warning"},
		{with(kernel.FromProc(empty + "/absent")), "proc", "failed"},
		{with(kernel.FromNetnsDirs(empty + "/absent")), "netns folders", "warning"},
		{with(kernel.FromNetnsDirs(unpropagated)), "netns folders", "warning"},
	} {
		if c.cfg.Resolvers == nil {
			c.cfg.Resolvers = r.cfg.Resolvers
		}
		if got := verdicts(c.cfg)[c.check]; got != c.want {
			t.Errorf("%s is %q with %+v, want %q", c.check, got, c.cfg, c.want)
		}
	}
}

// The capabilities that docs/reference/kernel.md lists are enough, and each is needed.
func TestCapabilities(t *testing.T) {
	eachTCMode(t, func(r *rig) {
		const admin, network, trace = unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN, unix.CAP_SYS_PTRACE
		for _, c := range []struct {
			caps   []uintptr
			byProc bool
			// want is in the output of a run that fails.
			want []string
		}{
			{caps: []uintptr{admin, network}},
			{caps: []uintptr{admin, network, trace}, byProc: true},
			{caps: []uintptr{admin, network, trace, unix.CAP_NET_BROADCAST}, byProc: true},
			{caps: []uintptr{admin, network}, byProc: true, want: []string{"failed proc: add SYS_PTRACE", "permission: true"}},
			{caps: []uintptr{unix.CAP_BPF, unix.CAP_PERFMON, network, trace}, want: []string{"add SYS_ADMIN", "permission: true"}},
			{caps: []uintptr{admin, trace}, want: []string{"add NET_ADMIN"}},
		} {
			p := r.pod(1)
			pod := p.Pod
			if c.byProc {
				r.process(p, p)
				pod = pathless(p)
			}
			output, err := withCapabilities(c.caps, r.child("once", orders{Wanted: []backend.Pod{pod}}).CombinedOutput)
			if advised := strings.Contains(string(output), "add NET_BROADCAST"); advised != slices.Equal(c.caps, []uintptr{admin, network, trace}) {
				r.Errorf("with the capabilities %v:\n%s", c.caps, output)
			}
			// For links SYS_ADMIN stands in for NET_ADMIN. For netlink it does not.
			works := c.want == nil || !slices.Contains(c.caps, network) && r.cfg.TCMode == kernel.TCX
			if (err == nil) != works ||
				slices.ContainsFunc(c.want, func(text string) bool { return !strings.Contains(string(output), text) }) {
				r.Errorf("with the capabilities %v, want %q, got %v:\n%s", c.caps, c.want, err, output)
			}
		}
	})
}

// withCapabilities calls run on a thread whose children get only those given.
func withCapabilities(keep []uintptr, run func() ([]byte, error)) (output []byte, err error) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread() // for good, so that the thread is not used again
		for c := uintptr(0); c < 64; c++ {
			if !slices.Contains(keep, c) {
				_ = unix.Prctl(unix.PR_CAPBSET_DROP, c, 0, 0, 0) // fails past the last one
			}
		}
		output, err = run()
	}()
	<-done
	return output, err
}
