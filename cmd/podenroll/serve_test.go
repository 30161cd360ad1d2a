package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/fake"
	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/internal/bubble"
	"github.com/podenroll/podenroll/ops"
)

type willingAnnotator struct{}

func (willingAnnotator) Annotate(context.Context, fsm.Pod) (uint64, error)   { return 0, nil }
func (willingAnnotator) Unannotate(context.Context, fsm.Pod) (uint64, error) { return 0, nil }

// runMachine runs a machine on the simulated kernel until the test ends.
func runMachine(t *testing.T, kernel *fake.Kernel, config fsm.Config) *fsm.Machine {
	t.Helper()
	var err error
	config.Backend, err = kernel.Start("authz")
	if err != nil {
		t.Fatal(err)
	}
	config.Annotator, config.Logger = willingAnnotator{}, slog.New(slog.DiscardHandler)
	machine, err := fsm.New(config)
	if err != nil {
		t.Fatal(err)
	}
	stopped := make(chan error)
	go func() { stopped <- machine.Run(t.Context()) }()
	t.Cleanup(func() {
		if err := <-stopped; err != nil {
			t.Error(err)
		}
	})
	return machine
}

// addPod adds a wanted pod whose UID, name and addresses are as long as real ones.
func addPod(t *testing.T, kernel *fake.Kernel, machine *fsm.Machine, i int) fsm.Pod {
	t.Helper()
	pod := fsm.Pod{
		UID: fmt.Sprintf("7c9e6679-7425-40de-944b-%012x", i), Namespace: "payments-production", Name: fmt.Sprintf("checkout-api-6d4cf56db6-%05d", i),
		IPs:    []netip.Addr{netip.AddrFrom4([4]byte{10, 244, 100, byte(i)}), netip.MustParseAddr(fmt.Sprintf("fd00:10:244:100::%x", i))},
		Intent: fsm.Wanted, Version: 1_234_567_890,
	}
	_, err := kernel.CreateSandbox(pod.UID, pod.IPs, 1)
	if err := errors.Join(err, machine.Update(pod)); err != nil {
		t.Fatal(err)
	}
	return pod
}

func serveFlags(t *testing.T, log io.Writer, args ...string) *serveOptions {
	t.Helper()
	o, cmd := &serveOptions{}, &cobra.Command{}
	o.addFlags(cmd)
	cmd.SetErr(log)
	if err := cmd.ParseFlags(args); err != nil {
		t.Fatal(err)
	}
	return o
}

func TestOnlyWhatNamesNoPodLeavesLoopbackByDefault(t *testing.T) {
	o := serveFlags(t, io.Discard)
	if status, err := netip.ParseAddrPort(o.statusAddress); err != nil || !status.Addr().IsLoopback() || !strings.HasPrefix(o.metricsAddress, ":") {
		t.Errorf("status is on %q and metrics are on %q", o.statusAddress, o.metricsAddress)
	}
}

func TestServeKeepsItsRoutesApartAndStops(t *testing.T) {
	kernel := fake.NewKernel()
	machine := runMachine(t, kernel, fsm.Config{Record: 100})
	pod := addPod(t, kernel, machine, 1)
	ctx, stop := context.WithCancel(t.Context())
	log, logWriter := io.Pipe()
	o, stopped := serveFlags(t, logWriter, "--metrics-address=127.0.0.1:0", "--status-address=127.0.0.1:0"), make(chan error, 1)
	go func() { stopped <- errors.Join(o.serve(ctx, machine), logWriter.Close()) }()
	lines := bufio.NewScanner(log)
	nextAddress := func() string {
		lines.Scan()
		_, address, _ := strings.Cut(lines.Text(), "address=")
		return address
	}
	public, private := nextAddress(), nextAddress()

	for _, c := range []struct {
		method, address, path string
		code                  int
		has                   string
	}{
		{"GET", public, "/metrics", 200, "podenroll_wanted_pods 1\n"},
		{"GET", public, "/metrics", 200, "go_goroutines"},
		{"GET", public, "/livez", 200, "ok"},
		{"GET", public, "/readyz", 503, "not complete"},
		{"GET", public, "/readyz/strict", 503, "not complete"},
		{"GET", public, "/status", 404, ""},
		{"GET", public, "/recording", 404, ""},
		{"GET", private, "/status", 200, pod.Name},
		{"GET", private, "/recording", 200, pod.Name},
		{"GET", private, "/recording/anonymized", 200, `"pod-1"`},
		{"GET", private, "/recording?anonymize=true", 400, "/recording/anonymized"},
		{"POST", private, "/status", 405, ""},
	} {
		request, err := http.NewRequestWithContext(ctx, c.method, "http://"+c.address+c.path, nil)
		if err != nil {
			t.Fatal(err)
		}
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		body, err := io.ReadAll(response.Body)
		response.Body.Close()
		if err != nil || response.StatusCode != c.code || !strings.Contains(string(body), c.has) || c.has != pod.Name && strings.Contains(string(body), pod.Name) {
			t.Errorf("%+v: got %d, %v: %.300s", c, response.StatusCode, err, body)
		}
	}
	if stop(); <-stopped != nil {
		t.Error("serve failed when its context ended")
	}
	if _, err := runCLI(t, "status", "--address", private); err == nil {
		t.Error("the status is still served")
	}
}

func TestServeNamesTheAddressThatItCannotUse(t *testing.T) {
	machine := runMachine(t, fake.NewKernel(), fsm.Config{})
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	busy := listener.Addr().String()
	for _, c := range []struct{ metrics, status, want string }{
		{busy, "", fmt.Sprintf("--metrics-address %q: address already in use", busy)},
		{"127.0.0.1:0", busy, fmt.Sprintf("--status-address %q: address already in use", busy)},
		{"", "9738", `--status-address "9738": it must be HOST:PORT, such as 127.0.0.1:9738`},
		{"127.0.0.1:70000", "", `--metrics-address "127.0.0.1:70000": it must be HOST:PORT, such as 127.0.0.1:9738`},
	} {
		err := serveFlags(t, io.Discard, "--metrics-address="+c.metrics, "--status-address="+c.status).serve(t.Context(), machine)
		if want := "cannot listen on " + c.want; fmt.Sprint(err) != want {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

// The recorder is at its fullest just before it drops its older half.
func TestTheDefaultRecorderFitsAScenarioFile(t *testing.T) {
	for name, fault := range map[string]fake.Fault{
		"converged":        {},
		"attaches failing": {Op: backend.OpTCAttach, Err: errors.New(strings.Repeat("e", 300))},
		"lookups failing":  {Op: backend.OpResolve, Err: errors.New(strings.Repeat("e", 300))},
	} {
		bubble.Test(t, func(t *testing.T) {
			kernel := fake.NewKernel()
			if fault.Err != nil {
				kernel.Fail(fault)
			}
			machine := runMachine(t, kernel, fsm.Config{Record: defaultRecordSize})
			for i := range 250 {
				addPod(t, kernel, machine, i)
			}
			machine.Synced()
			for machine.Recording().Len() < defaultRecordSize*97/100 {
				time.Sleep(5 * time.Second) // of the bubble's fake clock
				bubble.Wait()
			}
			response := httptest.NewRecorder()
			statusRoutes(machine).ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/recording", nil))
			entries, size := machine.Recording().Len(), response.Body.Len()
			t.Logf("%s: %d entries in %.1f MiB, since %v", name, entries, float64(size)/(1<<20), time.Since(time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)))
			if full := size / entries * (defaultRecordSize + 250); response.Code != http.StatusOK || full > maxAnswer {
				t.Errorf("%s: %d, and a full recorder takes %d bytes: %.200s", name, response.Code, full, response.Body)
			}
		})
	}
}

// duringWrite is a response that calls a function while it is being written.
type duringWrite struct {
	http.ResponseWriter
	call func()
}

func (w duringWrite) Write(p []byte) (int, error) {
	w.call()
	return w.ResponseWriter.Write(p)
}

func TestOneRecordingIsFetchedAtATime(t *testing.T) {
	routes := statusRoutes(runMachine(t, fake.NewKernel(), fsm.Config{Record: 100}))
	fetch := func(w http.ResponseWriter) {
		routes.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/recording", nil))
	}
	first, during, after := httptest.NewRecorder(), httptest.NewRecorder(), httptest.NewRecorder()
	fetch(duringWrite{first, func() { fetch(during) }})
	if fetch(after); first.Code != http.StatusOK || during.Code != http.StatusTooManyRequests || after.Code != http.StatusOK {
		t.Errorf("got %d, %d during it, and %d after it", first.Code, during.Code, after.Code)
	}
}

// statusRoutes returns what the agent serves on --status-address.
func statusRoutes(machine *fsm.Machine) http.Handler {
	mux := http.NewServeMux()
	if err := ops.Mount(machine, ops.Routes{Private: mux}); err != nil {
		panic(err)
	}
	return mux
}

func TestRecordDirKeepsAFileThatReplays(t *testing.T) {
	machine, folder := runMachine(t, fake.NewKernel(), fsm.Config{Record: 100}), t.TempDir()
	ctx, stop := context.WithCancel(t.Context())
	o, stopped := serveFlags(t, io.Discard, "--record-dir", folder), make(chan error, 1)
	go func() { stopped <- o.saveRecordings(ctx, machine, nil) }()
	for range time.Tick(10 * time.Millisecond) { // within the test's timeout
		if _, err := runCLI(t, "replay", folder); err == nil {
			break
		}
	}
	stop()
	if err := <-stopped; err != nil {
		t.Fatal(err)
	}
	if output, err := runCLI(t, "replay", folder); err != nil || !strings.Contains(output, "a recording by podenroll") || strings.Contains(output, "truncated") {
		t.Errorf("%v:\n%s", err, output)
	}
	for _, flag := range []string{"--record=0", "--record-dir-mib=0"} {
		if err := serveFlags(t, io.Discard, "--record-dir", folder, flag).check(); err == nil || o.check() != nil {
			t.Errorf("%s: %v", flag, err)
		}
	}
}
