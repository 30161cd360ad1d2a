package main

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/fake"
	"github.com/podenroll/podenroll/clock"
	"github.com/podenroll/podenroll/fsm"
)

func TestRecordFetchesAFileThatReplays(t *testing.T) {
	kernel, failed := fake.NewKernel(), make(chan struct{})
	kernel.Fail(fake.Fault{Op: backend.OpTCAttach, Err: errors.New("no room on node-7")})
	machine := runMachine(t, kernel, fsm.Config{Record: 100, Clock: clock.NewFake(time.Unix(1e9, 0)), OnTransition: func(t fsm.Transition) {
		if t.To == fsm.Failed {
			close(failed)
		}
	}})
	pod := addPod(t, kernel, machine, 1)
	<-failed
	daemon, file := daemonFlag(t, statusRoutes(machine)), filepath.Join(t.TempDir(), "node.yaml")

	for _, anonymize := range []bool{false, true} {
		flag := fmt.Sprint("--anonymize=", anonymize)
		expectOutput(t, "", "record", daemon, flag, file)
		saved, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		expectOutput(t, string(saved), "record", daemon, flag, "-")
		for _, private := range []string{pod.UID, pod.Namespace, pod.Name, pod.IPs[0].String(), pod.IPs[1].String(), "node-7"} {
			if strings.Contains(string(saved), private) == anonymize {
				t.Errorf("%s: the file has %q: %t", flag, private, anonymize)
			}
		}
		if out, err := runCLI(t, "replay", file); err != nil || !strings.Contains(out, "Pending → Attaching → Failed") || !strings.Contains(out, "tc.attach failed") {
			t.Errorf("%s: %v:\n%s", flag, err, out)
		}
	}
}

func TestRecordLeavesTheFileAloneWhenItFails(t *testing.T) {
	const recording = "version: 1\nrecording:\n  - {}\n"
	file := filepath.Join(t.TempDir(), "node.yaml")
	if err := os.WriteFile(file, []byte("earlier"), 0o600); err != nil {
		t.Fatal(err)
	}
	brokenOff := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Length", "1000")
		answering(200, "application/yaml", recording)(w, r)
	})
	for _, c := range []struct {
		daemon http.Handler
		file   string
		status int
		want   string
	}{
		{statusRoutes(runMachine(t, fake.NewKernel(), fsm.Config{})), file, exitFailed, "the flight recorder is off: start the agent with --record"},
		{brokenOff, file, exitFailed, "its answer broke off"},
		{answering(200, "application/yaml", "kind: Pod"), file, exitFailed, "its answer is no recording"},
		{answering(200, "application/yaml", recording+"\x1b[2J"), "-", exitFailed, "its answer is no recording"},
		{answering(200, "application/yaml", recording), filepath.Join(file, "below"), exitInvalid, "cannot write"},
		{brokenOff, "", exitInvalid, "record needs one file"},
	} {
		out, err := runCLI(t, "record", daemonFlag(t, c.daemon), c.file)
		if exitStatusOf(err) != c.status || !strings.Contains(fmt.Sprint(err), c.want) || out != "" {
			t.Errorf("got %d, %v and the output %q; want %d and %q", exitStatusOf(err), err, out, c.status, c.want)
		}
		if kept, err := os.ReadFile(file); string(kept) != "earlier" {
			t.Fatalf("%s: the file is now %q, %v", c.want, kept, err)
		}
	}
}
