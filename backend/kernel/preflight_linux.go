package kernel

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"
)

func preflight(cfg Config) []Check {
	checks := []Check{checkCapabilities()}
	var system unix.Utsname
	_ = unix.Uname(&system)
	version := "Linux " + unix.ByteSliceToString(system.Release[:])
	home, err := openCurrentNetns()
	if err != nil {
		return append(checks,
			Check{"kernel", CheckFailed, version + ": " + err.Error(), "use Linux 5.14 or later, with /proc mounted"},
			checkPinPath(cfg.PinPath))
	}
	defer home.close()
	checks = append(checks, Check{Name: "kernel", Verdict: CheckOK, Found: version + ", with namespace cookies"})
	checks = append(checks, checkHooks(cfg, home)...)
	checks = append(checks, checkPinPath(cfg.PinPath), checkHost(cfg, home))
	for _, r := range cfg.Resolvers {
		switch r := r.(type) {
		case *procResolver:
			checks = append(checks, r.check())
		case *dirResolver:
			checks = append(checks, r.check())
		}
	}
	return checks
}

func checkCapabilities() Check {
	const name = "capabilities"
	var sets [2]unix.CapUserData
	if err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0]); err != nil {
		return Check{name, CheckFailed, err.Error(), "allow capget in the seccomp profile"}
	}
	verdict := CheckWarning
	var missing []string
	for _, c := range []struct {
		name string
		bit  uint
	}{{"SYS_ADMIN", unix.CAP_SYS_ADMIN}, {"NET_ADMIN", unix.CAP_NET_ADMIN}, {"SYS_PTRACE", unix.CAP_SYS_PTRACE}} {
		if sets[0].Effective&(1<<c.bit) == 0 {
			missing = append(missing, c.name)
			if c.bit != unix.CAP_SYS_PTRACE {
				verdict = CheckFailed
			}
		}
	}
	if len(missing) == 0 {
		return Check{Name: name, Verdict: CheckOK, Found: "SYS_ADMIN, NET_ADMIN and SYS_PTRACE"}
	}
	found := "no " + strings.Join(missing, ", ")
	if verdict == CheckWarning {
		found += ", so namespaces cannot be opened through /proc"
	}
	return Check{name, verdict, found, "run as root, and add " + strings.Join(missing, ", ") + " to securityContext.capabilities"}
}

// checkHooks attaches to the loopback of a new namespace, in each way.
func checkHooks(cfg Config, home *netns) []Check {
	var xdp, tcx, filter error
	err := (&netns{fd: home.fd, home: home}).run(func() error {
		if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
			return during("make a network namespace", err)
		}
		ns, err := openCurrentNetns()
		if err != nil {
			return err
		}
		defer ns.close()
		xdp = withTrivialProgram(ebpf.XDP, func(prog *ebpf.Program) error {
			return tried(link.AttachXDP(link.XDPOptions{Program: prog, Interface: 1, Flags: link.XDPGenericMode}))
		})
		tcx = withTrivialProgram(ebpf.SchedCLS, func(prog *ebpf.Program) error {
			return tried(link.AttachTCX(link.TCXOptions{Program: prog, Interface: 1, Attach: ebpf.AttachTCXIngress}))
		})
		filter = withTrivialProgram(ebpf.SchedCLS, func(prog *ebpf.Program) error {
			h := hook{site: &site{b: &Backend{}, ns: ns}, device: &device{index: 1}, point: pointPodIngress, want: &program{Program: prog}}
			return h.tryFilter()
		})
		return nil
	})
	const privileges = "grant the capabilities, and allow bpf, setns and unshare in the seccomp profile"
	if err != nil {
		return []Check{{"hooks", CheckFailed, "not tried: " + err.Error(), privileges}}
	}
	judge := func(name string, err error, needed bool, advice string) Check {
		if errors.Is(err, os.ErrPermission) {
			advice = privileges
		}
		switch {
		case err == nil:
			return Check{Name: name, Verdict: CheckOK, Found: "a test program attaches"}
		case needed:
			return Check{name, CheckFailed, err.Error(), advice}
		}
		return Check{name, CheckWarning, err.Error(), advice}
	}
	return []Check{
		judge("xdp", xdp, true, "use a kernel with CONFIG_BPF_SYSCALL"),
		judge("tcx", tcx, cfg.TCMode == TCX, "use Linux 6.6 or later, or let TC fall back to cls_bpf"),
		judge("cls_bpf", filter, cfg.TCMode == TCClsBPF || cfg.TCMode == TCAuto && tcx != nil,
			"load the modules sch_ingress and cls_bpf, or use TCX"),
	}
}

func (h hook) tryFilter() error {
	if err := h.ensureQdisc(); err != nil {
		return err
	}
	return h.writeFilter(filter{priority: 1, protocol: allProtocols, handle: 1}, unix.NLM_F_CREATE)
}

func tried(l link.Link, err error) error {
	if err != nil {
		return err
	}
	return l.Close()
}

func withTrivialProgram(kind ebpf.ProgramType, use func(*ebpf.Program) error) error {
	prog, err := ebpf.NewProgram(&ebpf.ProgramSpec{
		Type: kind, License: "Apache-2.0", Instructions: asm.Instructions{asm.Mov.Imm(asm.R0, 0), asm.Return()},
	})
	if err != nil {
		return err
	}
	defer release(prog)
	return use(prog)
}

func checkPinPath(path string) Check {
	const name = "bpffs"
	failed := func(err error, advice string) Check {
		return Check{name, CheckFailed, fmt.Sprintf("%q: %v", path, err), advice}
	}
	if !filepath.IsAbs(path) {
		return failed(errors.New("not an absolute path"), "choose a pin folder such as /sys/fs/bpf/mydaemon")
	}
	existing, err := checkBPFFS(path)
	if errors.Is(err, errDotInName) {
		return failed(err, "choose a pin folder without a dot")
	} else if err != nil && !errors.Is(err, os.ErrPermission) {
		return failed(err, "run `mount -t bpf bpf /sys/fs/bpf` on the host, and give the daemon that folder as a hostPath volume")
	}
	if err == nil {
		err = unix.Faccessat(unix.AT_FDCWD, existing, unix.W_OK|unix.X_OK, unix.AT_EACCESS)
	}
	if err != nil {
		return failed(err, "run as root, and mount the volume read-write")
	}
	if err := checkVersion(path); err != nil {
		return failed(err, "run the version that wrote the folder, or uninstall with that version first")
	}
	return Check{Name: name, Verdict: CheckOK, Found: fmt.Sprintf("%q is on a writable bpffs", path)}
}

// checkHost compares the namespace that counts as the host's with that of PID 1.
func checkHost(cfg Config, home *netns) Check {
	const name = "host network"
	const advice = "set hostNetwork: true, or point HostNetns at the host's /proc/1/ns/net"
	host, err := openHost(cfg.HostNetns, home)
	if err != nil {
		return Check{name, CheckFailed, err.Error(), advice}
	}
	if host != home {
		defer host.close()
	}
	root := "/proc"
	if i := slices.IndexFunc(cfg.Resolvers, func(r Resolver) bool { _, ok := r.(*procResolver); return ok }); i >= 0 {
		root = cfg.Resolvers[i].(*procResolver).root
	}
	var ours, first unix.Stat_t
	if err := errors.Join(unix.Fstat(host.fd, &ours), unix.Stat(root+"/1/ns/net", &first)); err != nil || !showsHost(root) {
		return Check{name, CheckWarning, "cannot be confirmed without a view of the host's PID 1", "make sure of it: " + advice}
	}
	if ours.Ino != first.Ino {
		return Check{name, CheckWarning, "not the namespace of the host's PID 1, so no host-side peer may be found", advice}
	}
	return Check{Name: name, Verdict: CheckOK, Found: "the namespace of the host's PID 1"}
}

// showsHost reports whether a proc file system is that of the first PID
// namespace, the only one that has the kernel's threads.
func showsHost(root string) bool {
	name, _ := os.ReadFile(root + "/2/comm")
	return string(name) == "kthreadd\n"
}

func (r *procResolver) check() Check {
	const name = "proc"
	const advice = "set hostPID: true, or mount the host's /proc and name it to FromProc"
	index, err := r.scan.get(context.Background(), true, 0)
	if err != nil {
		return Check{name, CheckFailed, err.Error(), advice}
	}
	for _, paths := range index.paths {
		var st unix.Stat_t
		if err := unix.Stat(paths[0], &st); errors.Is(err, os.ErrPermission) && !isGone(unix.Stat(paths[0], &st)) {
			return Check{name, CheckFailed, fmt.Sprintf("%q shows pods, but not their namespaces: %v", r.root, err),
				"add SYS_PTRACE, and allow ptrace reads in the AppArmor or SELinux profile"}
		}
	}
	if len(index.paths) == 0 && !showsHost(r.root) {
		return Check{name, CheckWarning, fmt.Sprintf("%q shows neither the host's processes nor any pod's", r.root), advice}
	}
	return Check{Name: name, Verdict: CheckOK, Found: fmt.Sprintf("%q shows the processes of %d pods", r.root, len(index.paths))}
}

func (r *dirResolver) check() Check {
	const name = "netns folders"
	const advice = "mount the runtime's netns folder from the host, with mountPropagation: HostToContainer"
	index, err := r.scan.get(context.Background(), true, 0)
	if err != nil {
		return Check{name, CheckFailed, err.Error(), "run as root with SYS_ADMIN, and name only folders to FromNetnsDirs"}
	}
	exist, files := false, 0
	for _, dir := range r.dirs {
		entries, err := os.ReadDir(dir)
		exist, files = exist || err == nil, files+len(entries)
	}
	switch {
	case !exist:
		return Check{name, CheckWarning, fmt.Sprintf("none of %q exists, so a sandbox without a process is not found", r.dirs), advice}
	case files > 0 && len(index.byCookie) == 0:
		return Check{name, CheckWarning, fmt.Sprintf("%q have files, but none is a namespace", r.dirs), advice}
	}
	return Check{Name: name, Verdict: CheckOK, Found: fmt.Sprintf("%q hold %d namespaces", r.dirs, len(index.byCookie))}
}
