package node

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"
)

const (
	repository = "../.."
	// patience is the longest wait for anything. Only a fault takes the whole time.
	patience = 6 * time.Minute
)

// prepared is the folder that scripts/test-node.sh has filled.
var prepared = os.Getenv("PODENROLL_TEST_NODE")

func program(name string) string { return filepath.Join(prepared, "bin", name) }

func deployFile(name string) string { return filepath.Join(repository, "examples/deploy", name) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func readFile(t *testing.T, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(path)
	must(t, err)
	return content
}

func writeFile(t *testing.T, path string, content []byte) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path, content, 0o600))
}

// eventually polls until done, and slowly: asking the node takes from its one CPU.
func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	poll, limit := time.NewTicker(time.Second), time.After(patience)
	defer poll.Stop()
	for !done() {
		select {
		case <-poll.C:
		case <-limit:
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func freePort(t *testing.T) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
}

// process is a child that ends with its test, at the latest.
type process struct {
	cmd    *exec.Cmd
	log    string
	exited chan struct{}
}

// start runs a program, and adds its output to a log file.
func start(t *testing.T, log, path string, args ...string) *process {
	t.Helper()
	output, err := os.OpenFile(log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	must(t, err)
	defer output.Close()
	p := &process{cmd: exec.Command(path, args...), log: log, exited: make(chan struct{})}
	p.cmd.Stdout, p.cmd.Stderr = output, output
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	must(t, p.cmd.Start())
	go func() {
		defer close(p.exited)
		_ = p.cmd.Wait()
	}()
	t.Cleanup(p.kill)
	return p
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill()
	<-p.exited
}

func (p *process) requireRunning(t *testing.T) {
	t.Helper()
	select {
	case <-p.exited:
		t.Fatalf("%s has ended with %v: see %s", p.cmd.Path, p.cmd.ProcessState, p.log)
	default:
	}
}
