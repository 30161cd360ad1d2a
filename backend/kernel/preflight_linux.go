package kernel

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/podenroll/podenroll/backend/kernel/internal/discover"
	"github.com/podenroll/podenroll/backend/kernel/internal/netns"
	"github.com/podenroll/podenroll/backend/kernel/internal/pins"
)

func preflight(cfg Config) []Check {
	checks := []Check{checkCapabilities()}
	home, err := netns.OpenCurrent()
	if err != nil {
		noCookies := Check{"kernel", CheckFailed, kernelVersion() + ": " + err.Error(), "use Linux 5.14 or later, with /proc mounted"}
		return append(checks, noCookies, checkPinPath(cfg.PinPath, cfg.Observe))
	}
	defer home.Close()
	resolvers := surveyResolvers(cfg)

	checks = append(checks, Check{Name: "kernel", Verdict: CheckOK, Found: kernelVersion() + ", with namespace cookies"})
	checks = append(checks, checkHooks(cfg, home)...)
	checks = append(checks, checkPinPath(cfg.PinPath, cfg.Observe), checkHost(cfg, home, procRoot(resolvers)))
	for _, source := range resolvers.Diagnosers() {
		checks = append(checks, checkSource(source))
	}
	return checks
}

func kernelVersion() string {
	var system unix.Utsname
	_ = unix.Uname(&system)
	return "Linux " + unix.ByteSliceToString(system.Release[:])
}

// surveyResolvers finds this package's resolvers, also behind the daemon's own.
func surveyResolvers(cfg Config) *discover.Resolvers {
	const patience = 2 * time.Second
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	// New refuses a nil resolver, but Preflight takes a Config that is not complete.
	resolvers := discover.NewResolvers(slices.DeleteFunc(cfg.Resolvers, func(r Resolver) bool { return r == nil }))
	resolvers.Survey(ctx)
	return resolvers
}

// procRoot returns where the daemon expects the host's processes.
func procRoot(resolvers *discover.Resolvers) string {
	if views := resolvers.ProcessViews(); len(views) > 0 {
		return views[0].Root()
	}
	return defaultProcRoot
}

func checkSource(source discover.Diagnoser) Check {
	verdicts := map[discover.Health]Verdict{discover.Working: CheckOK, discover.Limited: CheckWarning, discover.Broken: CheckFailed}
	diagnosis := source.Diagnose(context.Background())
	return Check{Name: diagnosis.Name, Verdict: verdicts[diagnosis.Health], Found: diagnosis.Found, Advice: diagnosis.Advice}
}

func checkCapabilities() Check {
	const name = "capabilities"
	var sets [2]unix.CapUserData
	if err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0]); err != nil {
		return Check{name, CheckFailed, err.Error(), "allow capget in the seccomp profile"}
	}
	needed := []struct {
		name string
		bit  uint
	}{{"SYS_ADMIN", unix.CAP_SYS_ADMIN}, {"NET_ADMIN", unix.CAP_NET_ADMIN}, {"SYS_PTRACE", unix.CAP_SYS_PTRACE}}
	var missing []string
	for _, capability := range needed {
		if sets[0].Effective&(1<<capability.bit) == 0 {
			missing = append(missing, capability.name)
		}
	}
	if len(missing) == 0 && sets[0].Effective&(1<<unix.CAP_NET_BROADCAST) == 0 {
		const found = "no NET_BROADCAST, so a change by netlink inside a pod is found only by the periodic check"
		return Check{name, CheckWarning, found, "add NET_BROADCAST to securityContext.capabilities"}
	}
	if len(missing) == 0 {
		return Check{Name: name, Verdict: CheckOK, Found: "SYS_ADMIN, NET_ADMIN, SYS_PTRACE and NET_BROADCAST"}
	}
	list := strings.Join(missing, ", ")
	advice := "run as root, and add " + list + " to securityContext.capabilities"
	if list == "SYS_PTRACE" {
		return Check{name, CheckWarning, "no SYS_PTRACE, so namespaces cannot be opened through /proc", advice}
	}
	return Check{name, CheckFailed, "no " + list, advice}
}

func checkPinPath(path string, observing bool) Check {
	const name = "bpffs"
	const adviceOnAccess = "run as root, and mount the volume read-write"
	failed := func(err error, advice string) Check {
		return Check{name, CheckFailed, fmt.Sprintf("%q: %v", path, err), advice}
	}
	if !filepath.IsAbs(path) {
		return failed(errors.New("not an absolute path"), "choose a pin folder such as /sys/fs/bpf/mydaemon")
	}
	existing, err := pins.CheckBPFFS(path)
	switch {
	case errors.Is(err, pins.ErrDotInName):
		return failed(err, "choose a pin folder without a dot")
	case errors.Is(err, os.ErrPermission):
		return failed(err, adviceOnAccess)
	case err != nil:
		return failed(err, "run `mount -t bpf bpf /sys/fs/bpf` on the host, and give the daemon that folder as a hostPath volume")
	}
	access, adjective := uint32(unix.W_OK), "writable"
	if observing {
		access, adjective = unix.R_OK, "readable"
	}
	if err := unix.Faccessat(unix.AT_FDCWD, existing, access|unix.X_OK, unix.AT_EACCESS); err != nil {
		return failed(err, adviceOnAccess)
	}
	if err := pins.CheckVersion(path); err != nil {
		return failed(err, "run the version that wrote the folder, or uninstall with that version first")
	}
	return Check{Name: name, Verdict: CheckOK, Found: fmt.Sprintf("%q is on a %s bpffs", path, adjective)}
}

// checkHost compares the namespace that counts as the host's with that of PID 1.
func checkHost(cfg Config, home *netns.Netns, procRoot string) Check {
	const name = "host network"
	const advice = "set hostNetwork: true, or point HostNetns at the host's /proc/1/ns/net"
	host, err := openHost(cfg.HostNetns, home)
	if err != nil {
		return Check{name, CheckFailed, err.Error(), advice}
	}
	if host != home {
		defer host.Close()
	}
	inode, inodeErr := host.Inode()
	var ofPID1 unix.Stat_t
	statErr := unix.Stat(procRoot+"/1/ns/net", &ofPID1)
	if inodeErr != nil || statErr != nil || !discover.ShowsHost(procRoot) {
		return Check{name, CheckWarning, "cannot be confirmed without a view of the host's PID 1", "make sure of it: " + advice}
	}
	if inode != ofPID1.Ino {
		return Check{name, CheckWarning, "not the namespace of the host's PID 1, so no host-side peer may be found", advice}
	}
	return Check{Name: name, Verdict: CheckOK, Found: "the namespace of the host's PID 1"}
}
