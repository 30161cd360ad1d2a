package nri

import (
	"errors"
	"net"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/podenroll/podenroll/clock"
	"github.com/podenroll/podenroll/gate"
)

func TestRunNeedsAKeeper(t *testing.T) {
	err := Run(t.Context(), nil, Config{Socket: filepath.Join(t.TempDir(), "nri.sock")})
	if err == nil || !strings.Contains(err.Error(), "keeper") {
		t.Errorf("the error is %v", err)
	}
}

func TestRunWaitsForTheRuntimeForEver(t *testing.T) {
	t.Parallel()
	r, timers := newRuntime(t), newFakeClock()
	d := startDaemon(t, timers, newKeeper(always(errors.New("no"))), Config{Socket: r.socket(), Name: "mesh"})

	var waits []time.Duration
	for range 100 {
		awaitTimer(t, timers)
		next, _ := timers.Next()
		waits = append(waits, next.Sub(timers.Now()))
		timers.Step()
	}
	if first, last := waits[0], waits[99]; first > 55*time.Millisecond || last < 900*time.Millisecond || last > 1100*time.Millisecond {
		t.Errorf("the waits go from %v to %v", first, last)
	}
	awaitTimer(t, timers)
	if len(d.log) != 2 {
		t.Errorf("101 failures made %d lines", len(d.log))
	}
	d.awaitLog(t, "no such file or directory")
	select {
	case <-d.ready:
		t.Error("OnReady was called without a runtime")
	default:
	}

	r.listen()
	timers.Step()
	receive(t, "OnReady", d.ready)
	wantRefusal(t, r.runPod(newPod("web")), "mesh holds the pod")
}

func TestRunCatchesUpAfterALostConnection(t *testing.T) {
	t.Parallel()
	k := newKeeper(nil)
	r, d := startGate(t, clock.Real(), k)
	for _, name := range []string{"stays", "goes"} {
		must(t, r.runPod(newPod(name)))
		<-k.asked
	}

	r.restart(newPod("stays"), newPod("came"))
	r.awaitPlugin()
	d.awaitLog(t, "the connection was closed")
	if got := receive(t, "Release", k.released); got.PodUID != "uid-goes" || got.ID != "goes" || len(k.released) > 0 {
		t.Errorf("released %+v, and %d more", got, len(k.released))
	}
	listed := map[string]bool{}
	for range 2 {
		sandbox := receive(t, "Admit", k.asked)
		listed[sandbox.ID] = sandbox.Occasion == gate.Listed
	}
	if !listed["stays"] || !listed["came"] {
		t.Errorf("listed: %v", listed)
	}

	must(t, r.runPod(newPod("next")))
	if got := receive(t, "Admit", k.asked); got.ID != "next" {
		t.Errorf("asked about %+v", got)
	}
}

func TestRunGivesUpAHandshake(t *testing.T) {
	t.Parallel()
	for name, spoil := range map[string]func(net.Conn, *clock.Fake){
		"that is cut":    func(conn net.Conn, _ *clock.Fake) { conn.Close() },
		"that is silent": func(_ net.Conn, timers *clock.Fake) { timers.Advance(handshakeTimeout) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, timers := newRuntime(t), newFakeClock()
			broken, err := net.ListenUnix("unix", &net.UnixAddr{Name: r.socket()})
			must(t, err)
			must(t, broken.SetDeadline(time.Now().Add(patience)))
			d := startDaemon(t, timers, newKeeper(nil), Config{Socket: r.socket()})
			conn, err := broken.Accept()
			must(t, err)
			defer conn.Close()
			must(t, broken.Close())
			r.listen()

			awaitTimer(t, timers) // the handshake's
			spoil(conn, timers)
			d.awaitLog(t, "the NRI gate is not in place")
			awaitTimer(t, timers) // the backoff's
			timers.Step()
			receive(t, "OnReady", d.ready)
		})
	}
}

func TestOnlyADaemonThatImportsThePackageLinksNRI(t *testing.T) {
	t.Parallel()
	const module = "github.com/podenroll/podenroll"
	out, err := exec.Command("go", "list", "-f", `{{if ne .Name "main"}}{{.ImportPath}} {{.Deps}}{{end}}`, module+"/...").Output()
	must(t, err)
	links := map[string]bool{}
	for line := range strings.Lines(string(out)) {
		name, deps, _ := strings.Cut(line, " ")
		links[name] = strings.Contains(deps, "github.com/containerd/") || strings.Contains(deps, "google.golang.org/grpc")
	}
	if _, listed := links[module+"/kube"]; !listed || !links[module+"/gate/nri"] {
		t.Fatalf("the list proves nothing: %v", links)
	}
	for name, linked := range links {
		if linked && name != module+"/gate/nri" {
			t.Errorf("%s links NRI or gRPC", name)
		}
	}
}
