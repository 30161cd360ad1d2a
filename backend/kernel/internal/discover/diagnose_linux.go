package discover

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/podenroll/podenroll/backend/kernel/internal/fsread"
)

// ShowsHost reports whether the proc file system at root is that of the first PID
// namespace, the only one that has the kernel's threads.
func ShowsHost(root string) bool {
	name, _ := os.ReadFile(root + "/2/comm")
	return string(name) == "kthreadd\n"
}

// Diagnose implements [Diagnoser].
func (p *Proc) Diagnose(ctx context.Context) Diagnosis {
	const name = "proc"
	const advice = "set hostPID: true, or mount the host's /proc and name it to FromProc"
	index, err := p.scan.get(ctx, true, 0)
	if err != nil {
		return Diagnosis{Name: name, Health: Broken, Found: err.Error(), Advice: advice}
	}
	for _, paths := range index.paths {
		if err := checkPermitted(paths[0]); err != nil {
			return Diagnosis{
				Name: name, Health: Broken,
				Found:  fmt.Sprintf("%q shows pods, but not their namespaces: %v", p.root, err),
				Advice: "add SYS_PTRACE, and allow ptrace reads in the AppArmor or SELinux profile",
			}
		}
	}
	if len(index.paths) == 0 && !ShowsHost(p.root) {
		found := fmt.Sprintf("%q shows neither the host's processes nor any pod's", p.root)
		return Diagnosis{Name: name, Health: Limited, Found: found, Advice: advice}
	}
	return Diagnosis{Name: name, Found: fmt.Sprintf("%q shows the processes of %d pods", p.root, len(index.paths))}
}

// checkPermitted fails if the daemon may not look at a process's namespace file.
func checkPermitted(path string) error {
	var stat unix.Stat_t
	err := unix.Stat(path, &stat)
	if !errors.Is(err, os.ErrPermission) {
		return nil
	}
	// That is also what /proc says when the process exits during the lookup.
	if again := unix.Stat(path, &stat); fsread.IsGone(again) {
		return nil
	}
	return err
}

// Diagnose implements [Diagnoser].
func (d *Dirs) Diagnose(ctx context.Context) Diagnosis {
	const name = "netns folders"
	const advice = "mount the runtime's netns folder from the host, with mountPropagation: HostToContainer"
	index, err := d.scan.get(ctx, true, 0)
	if err != nil {
		return Diagnosis{Name: name, Health: Broken, Found: err.Error(), Advice: "run as root with SYS_ADMIN, and name only folders to FromNetnsDirs"}
	}
	if !slices.ContainsFunc(d.dirs, isReadableDir) {
		found := fmt.Sprintf("none of %q exists, so a sandbox without a process is not found", d.dirs)
		return Diagnosis{Name: name, Health: Limited, Found: found, Advice: advice}
	}
	if len(index.files) > 0 && len(index.byCookie) == 0 {
		found := fmt.Sprintf("%q have files, but none is a namespace", d.dirs)
		return Diagnosis{Name: name, Health: Limited, Found: found, Advice: advice}
	}
	return Diagnosis{Name: name, Found: fmt.Sprintf("%q hold %d namespaces", d.dirs, len(index.byCookie))}
}

func isReadableDir(path string) bool {
	_, err := os.ReadDir(path)
	return err == nil
}
