package kernel

import (
	"bufio"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/podenroll/podenroll/internal/testnet"
)

// traces returns what a replay on the kernel could leave behind.
func traces(t *testing.T, tmp string) string {
	t.Helper()
	interfaces, err := net.Interfaces()
	mounts, mountErr := os.ReadFile("/proc/self/mountinfo")
	files, fileErr := os.ReadDir(tmp)
	if err := errors.Join(err, mountErr, fileErr); err != nil {
		t.Fatal(err)
	}
	return fmt.Sprintf("%d interfaces, %d mounts, files %v", len(interfaces), strings.Count(string(mounts), "\n"), files)
}

func TestReplayCommandOnTheKernel(t *testing.T) {
	testnet.Require(t)
	dir := t.TempDir()
	binary, long, tmp := filepath.Join(dir, "podenroll"), filepath.Join(dir, "long.yaml"), filepath.Join(dir, "tmp")
	if out, err := exec.Command("go", "build", testnet.SparingBuildFlag, "-o", binary, "../../cmd/podenroll").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	scenario := "steps: [create: {pod: a/b, count: 3}, mark, advance: 8000h]"
	if err := errors.Join(os.WriteFile(long, []byte(scenario), 0o644), os.Mkdir(tmp, 0o755), os.Chmod(filepath.Dir(dir), 0o755)); err != nil {
		t.Fatal(err)
	}
	replay := func(path string) *exec.Cmd {
		cmd := exec.CommandContext(t.Context(), binary, "replay", "--backend", "kernel", path)
		cmd.Env = append(os.Environ(), "TMPDIR="+tmp)
		return cmd
	}
	before := traces(t, tmp)

	if out, err := replay("../../scenarios/restart-and-upgrade.yaml").CombinedOutput(); err != nil || traces(t, tmp) != before {
		t.Errorf("%v, leaving %s for %s:\n%s", err, traces(t, tmp), before, out)
	}

	unprivileged := replay(long)
	unprivileged.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	if out, err := unprivileged.CombinedOutput(); unprivileged.ProcessState.ExitCode() != 2 || !strings.Contains(string(out), "cannot run here") {
		t.Errorf("without privileges: %v: %s", err, out)
	}

	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL} {
		cmd := replay(long)
		out, err := cmd.StdoutPipe()
		if err := errors.Join(err, cmd.Start()); err != nil {
			t.Fatal(err)
		}
		// The pipe ends only when the process in the namespaces has ended too.
		for lines := bufio.NewScanner(out); lines.Scan(); {
			if strings.Contains(lines.Text(), "- mark") {
				if err := cmd.Process.Signal(signal); err != nil {
					t.Error(err)
				}
			}
		}
		if err := cmd.Wait(); err == nil || traces(t, tmp) != before {
			t.Errorf("after %v: %v, leaving %s for %s", signal, err, traces(t, tmp), before)
		}
	}
}
