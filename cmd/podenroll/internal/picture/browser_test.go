package picture

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/podenroll/podenroll/internal/plain"
	"github.com/podenroll/podenroll/replay"
)

// seen is what testdata/probe.html reports. Red counts the pixels of the first
// lane's mismatch, and Tip is shown on hovering over their middle.
type seen struct {
	Title, Header, Tip, History, Error string
	Names, Troubled                    []string
	Images, Red, RedZoomed             int
	LastPainted                        bool
}

func browse(t *testing.T, page []byte) seen {
	t.Helper()
	if testing.Short() {
		t.Skip("starts a browser")
	}
	browser, err := exec.LookPath("chromium")
	if err != nil && os.Getenv("CI") == "true" {
		t.Fatal("needs chromium on PATH")
	} else if err != nil {
		t.Skip("needs chromium on PATH")
	}
	reports := make(chan seen, 1)
	mux := http.NewServeMux()
	mux.Handle("/", http.FileServer(http.Dir("testdata")))
	mux.HandleFunc("/page", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(page) })
	mux.HandleFunc("/seen", func(_ http.ResponseWriter, r *http.Request) {
		var s seen
		if err := json.NewDecoder(r.Body).Decode(&s); err != nil {
			s.Error = err.Error()
		}
		reports <- s
	})
	server := httptest.NewServer(mux)
	defer server.Close()

	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	// With a budget of virtual time, the browser exits once the page has nothing
	// left to do, which includes the report.
	cmd := exec.CommandContext(ctx, browser, "--headless", "--disable-gpu", "--disable-quic", "--no-first-run",
		"--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-proxy-server",
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--user-data-dir="+t.TempDir(),
		"--virtual-time-budget=10000", "--dump-dom", server.URL+"/probe.html")
	if os.Geteuid() == 0 {
		cmd.Args = append(cmd.Args, "--no-sandbox") // it does not start as root otherwise
	}
	cmd.WaitDelay = 10 * time.Second
	output, err := cmd.CombinedOutput()
	if len(reports) == 0 {
		t.Fatalf("the browser reported nothing: %v\n%s", err, output)
	}
	s := <-reports
	if s.Error != "" {
		t.Fatalf("in the browser: %s", s.Error)
	}
	return s
}

func TestBrowserShowsAnInstantsMismatchAmong250Pods(t *testing.T) {
	s := parse(t, "create: {pod: shop/web, count: 200}", "fail: {op: tc.attach, error: ENOMEM, pod: batch/*}",
		"create: {pod: batch/worker, count: 50}", "advance: 10m",
		"tamper: {pod: shop/web-117, remove: xdp}", "retry: shop/web-117", "heal", "advance: 1m")
	s.Settings.Retry.Jitter = 0.1
	p, report := play(t, s)
	page, err := p.HTML(report)
	if err != nil || report.Failure != nil {
		t.Fatal(err, report.Failure)
	}
	got := browse(t, page)
	if len(got.Names) != 250 || got.Names[0] != "shop/web-117" || len(got.Troubled) != 51 || !got.LastPainted {
		t.Errorf("%d lanes, the first %q, %d with trouble, the last painted: %t", len(got.Names), got.Names[0], len(got.Troubled), got.LastPainted)
	}
	if got.Red < 3 || got.RedZoomed < 10*got.Red {
		t.Errorf("the mismatch is %d pixels wide, and %d when zoomed", got.Red, got.RedZoomed)
	}
	if !strings.Contains(got.Tip, "annotated, NOT enforced for an instant at 10m") {
		t.Errorf("on hover: %q", got.Tip)
	}
	if !strings.Contains(got.History, "10m  now annotated, NOT enforced") {
		t.Errorf("the history: %q", got.History)
	}
}

func TestBrowserKeepsHostileTextText(t *testing.T) {
	got, want := browse(t, hostilePage(t)), plain.Text(hostile)
	if got.Title != want || !slices.Equal(got.Names, []string{want}) || got.Images != 0 ||
		!strings.Contains(got.Tip, "failed: "+want) || !strings.Contains(got.History, "failed: "+want) {
		t.Errorf("want %q as text everywhere, got %+v", want, got)
	}
}

func TestBrowserShowsARecordingByTheWallClockAndTellsWhy(t *testing.T) {
	_, played := play(t, parse(t, "create: shop/web", "advance: 5s", "tamper: {pod: shop/web, remove: xdp}", "foreign: {pod: shop/web, hook: xdp}", "advance: 1m"))
	file, err := replay.FromRecording("", played.Recording).Marshal()
	if err != nil {
		t.Fatal(err)
	}
	s, err := replay.Parse("node.yaml", bytes.Replace(file, []byte("2000-01-01T00:00:00Z"), []byte("2031-05-06T07:08:09Z"), 1))
	if err != nil {
		t.Fatal(err)
	}
	p, report := play(t, s)
	p.Summary = []string{"STILL <b>shop/web</b>"}
	page, err := p.HTML(report)
	if err != nil {
		t.Fatal(err)
	}
	got := browse(t, page)
	if !strings.Contains(got.Header, "from 2031-05-06T07:08:09.000Z") || !strings.Contains(got.Header, p.Summary[0]) {
		t.Errorf("the header: %q", got.Header)
	}
	if !strings.Contains(got.Tip, "shop/web at 2031-05-06T07:") || !strings.Contains(got.History, `2031-05-06T07:08:19.000Z  a check found the program "foreign"`) {
		t.Errorf("on hover: %q; the history: %q", got.Tip, got.History)
	}
}
