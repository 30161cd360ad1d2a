package testnet

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"
)

// Process is an idle process in a pod's cgroup. It ends with this process at
// the latest.
type Process struct {
	// PID is its number.
	PID int

	cmd    *exec.Cmd
	cgroup string
}

var containerCount atomic.Uint64

// StartProcess starts a process inside the pod, in a cgroup that is named as the
// kubelet's cgroupfs driver does. A scan of /proc finds it if the pod's UID is a
// UUID.
func (p *Pod) StartProcess() (*Process, error) { return p.StartProcessIn(p) }

// StartProcessIn is StartProcess in another pod's network namespace or, with
// nil, in the host's.
func (p *Pod) StartProcessIn(network *Pod) (*Process, error) {
	if filepath.Base(p.UID) != p.UID {
		return nil, fmt.Errorf("the UID %q cannot name a cgroup", p.UID)
	}
	root, err := p.node.cgroupRoot()
	if err != nil {
		return nil, err
	}
	dir := filepath.Join(root, "kubepods", "burstable", "pod"+p.UID, fmt.Sprintf("%064x", containerCount.Add(1)))
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return nil, err
	}
	cgroup, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	defer func() { _ = cgroup.Close() }()

	cmd := exec.Command("cat") // it ends when its input does
	cmd.SysProcAttr = &syscall.SysProcAttr{UseCgroupFD: true, CgroupFD: int(cgroup.Fd())}
	if _, err := cmd.StdinPipe(); err != nil {
		return nil, err
	}
	if network == nil {
		err = cmd.Start()
	} else {
		err = network.Do(cmd.Start)
	}
	if err != nil {
		return nil, err
	}
	process := &Process{PID: cmd.Process.Pid, cmd: cmd, cgroup: dir}
	p.processes = append(p.processes, process)
	return process, nil
}

// Stop ends the process, if it runs, and removes its cgroup.
func (p *Process) Stop() error {
	if p.cmd.ProcessState != nil {
		return nil
	}
	_ = p.cmd.Process.Kill()
	_ = p.cmd.Wait()
	err := Eventually(func() error { return os.Remove(p.cgroup) })
	_ = os.Remove(filepath.Dir(p.cgroup)) // fails while the pod has another process
	return err
}

// cgroupRoot returns the Node's own cgroup. Cgroups are the one thing that no
// namespace takes with it, so those of a run that was killed are removed here.
func (n *Node) cgroupRoot() (string, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.cgroups != "" {
		return n.cgroups, nil
	}
	for _, mount := range []string{"/sys/fs/cgroup", "/sys/fs/cgroup/unified"} {
		var stat unix.Statfs_t
		if unix.Statfs(mount, &stat) != nil || stat.Type != unix.CGROUP2_SUPER_MAGIC {
			continue
		}
		earlier, _ := filepath.Glob(mount + "/podenroll-test-*")
		for _, dir := range earlier {
			var pid int
			if _, err := fmt.Sscanf(filepath.Base(dir), "podenroll-test-%d-", &pid); err == nil && errors.Is(unix.Kill(pid, 0), unix.ESRCH) {
				_ = removeCgroups(dir)
			}
		}
		n.cgroups = fmt.Sprintf("%s/podenroll-test-%d-%s", mount, os.Getpid(), filepath.Base(n.dir))
		return n.cgroups, nil
	}
	return "", errors.New("no cgroup2 file system is mounted on /sys/fs/cgroup or /sys/fs/cgroup/unified")
}

func removeCgroups(root string) error {
	var dirs []string
	_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			dirs = append(dirs, path)
		}
		return nil
	})
	var errs []error
	for _, dir := range slices.Backward(dirs) {
		errs = append(errs, os.Remove(dir))
	}
	return errors.Join(errs...)
}
