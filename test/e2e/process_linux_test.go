package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
)

// process is a child that ends with its test, at the latest.
type process struct {
	t      *testing.T
	cmd    *exec.Cmd
	log    string
	exited chan struct{}
}

var capabilityNumbers = map[corev1.Capability]uintptr{
	"NET_ADMIN": unix.CAP_NET_ADMIN, "NET_BROADCAST": unix.CAP_NET_BROADCAST, "SYS_ADMIN": unix.CAP_SYS_ADMIN, "SYS_PTRACE": unix.CAP_SYS_PTRACE,
}

// start runs a program with no other environment than env and, unless keep is
// nil, no other capabilities than keep.
func start(t *testing.T, keep []corev1.Capability, env []string, path string, args ...string) *process {
	t.Helper()
	p := &process{t: t, cmd: exec.Command(path, args...), log: filepath.Join(t.TempDir(), "log"), exited: make(chan struct{})}
	out, err := os.Create(p.log)
	must(t, err)
	defer out.Close()
	p.cmd.Stdout, p.cmd.Stderr, p.cmd.Env = out, out, append([]string{}, env...)
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: unix.SIGKILL}
	started := make(chan error)
	go func() {
		// Both the bounding set and the parent-death signal go by thread. This one
		// lasts as long as the child, and is then thrown away.
		runtime.LockOSThread()
		defer close(p.exited)
		err := dropCapabilities(keep)
		if err == nil {
			err = p.cmd.Start()
		}
		if started <- err; err == nil {
			_ = p.cmd.Wait()
		}
	}()
	must(t, <-started)
	t.Cleanup(func() {
		// The servers belong to the top test, and would bury a subtest's failure.
		if p.stop(unix.SIGKILL); t.Failed() && strings.Contains(t.Name(), "/") {
			lines := strings.SplitAfter(p.output(), "\n")
			t.Logf("%s said last:\n%s", filepath.Base(path), strings.Join(lines[max(0, len(lines)-20):], ""))
		}
	})
	return p
}

func dropCapabilities(keep []corev1.Capability) error {
	for number := uintptr(0); keep != nil && number <= unix.CAP_LAST_CAP; number++ {
		if !slices.ContainsFunc(keep, func(name corev1.Capability) bool { n, ok := capabilityNumbers[name]; return ok && n == number }) {
			if err := unix.Prctl(unix.PR_CAPBSET_DROP, number, 0, 0, 0); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *process) output() string {
	text, err := os.ReadFile(p.log)
	must(p.t, err)
	return string(text)
}

func (p *process) running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// wait returns the exit status.
func (p *process) wait() int {
	p.t.Helper()
	eventually(p.t, filepath.Base(p.cmd.Path)+" exits", func() bool { return !p.running() })
	return p.cmd.ProcessState.ExitCode()
}

func (p *process) stop(signal os.Signal) int {
	p.t.Helper()
	_ = p.cmd.Process.Signal(signal)
	return p.wait()
}

func (p *process) awaitOutput(text string) {
	p.t.Helper()
	eventually(p.t, "the log has "+text, func() bool { return strings.Contains(p.output(), text) })
}

// wantExit waits for the process to end with a status, having said all of texts.
func (p *process) wantExit(status int, texts ...string) {
	p.t.Helper()
	if got := p.wait(); got != status || slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(p.output(), text) }) {
		p.t.Fatalf("exit status %d, want %d and %q in:\n%s", got, status, texts, p.output())
	}
}
