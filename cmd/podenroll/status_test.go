package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"unicode"

	gocmp "github.com/google/go-cmp/cmp"

	"github.com/podenroll/podenroll/metrics"
)

// runCLI runs a command in this process, and returns its standard output.
func runCLI(t *testing.T, args ...string) (string, error) {
	var out strings.Builder
	err := runCLITo(t, &out, args...)
	return out.String(), err
}

func runCLITo(t *testing.T, out io.Writer, args ...string) error {
	root := newRootCommand()
	root.SetArgs(args)
	root.SetOut(out)
	root.SetErr(io.Discard)
	return root.ExecuteContext(t.Context())
}

func exitStatusOf(err error) int {
	var exit exitError
	if errors.As(err, &exit) {
		return exit.status
	} else if err != nil {
		return exitInvalid
	}
	return exitOK
}

// daemonFlag starts a server, and returns the flag that leads to it.
func daemonFlag(t *testing.T, handler http.Handler) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return "--address=" + server.Listener.Addr().String()
}

func answering(code int, mediaType, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", mediaType)
		w.WriteHeader(code)
		_, _ = io.WriteString(w, body)
	}
}

func answeringStatus(t *testing.T, body string) string {
	return daemonFlag(t, answering(http.StatusOK, "application/json", body))
}

func expectOutput(t *testing.T, want string, args ...string) {
	t.Helper()
	got, err := runCLI(t, args...)
	if diff := gocmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("%v: %v (-want +got):\n%s", args, err, diff)
	}
}

const mixedNode = `{"version": 1, "time": "2030-01-01T01:00:00Z", "synced": true, "ready": true,
"wanted": 4, "unenforced": 2, "annotatedUnenforced": 1, "pruneError": "no bpffs", "pods": [
{"namespace": "shop", "name": "web", "intent": "wanted", "state": "Annotated", "since": "2030-01-01T00:00:00Z", "enforced": true, "annotated": true},
{"namespace": "shop", "name": "db", "intent": "wanted", "state": "Failed", "since": "2030-01-01T00:59:58Z", "failingSince": "2030-01-01T00:55:00Z",
 "inspected": true, "annotated": true, "attempts": 36, "op": "xdp.attach", "error": "busy", "withdrawError": "forbidden"},
{"namespace": "shop", "name": "old", "intent": "wanted", "state": "Failed", "inspected": true, "protected": true, "attempts": 1, "op": "tc.attach", "error": "no memory"},
{"namespace": "shop", "name": "new", "intent": "wanted", "state": "Pending", "since": "2030-01-01T00:59:57Z"},
{"namespace": "test", "name": "out", "intent": "unwanted", "state": "Unmanaged"},
{"namespace": "test", "name": "what", "intent": "unknown", "state": "Unmanaged", "annotated": true},
{"uid": "0a1b", "intent": "unwanted", "deleted": true, "state": "Detaching", "inspected": true, "enforced": true}]}`

func TestStatusTable(t *testing.T) {
	expectOutput(t, `NAMESPACE   NAME   INTENT     STATE       ENFORCED   ANNOTATED   ATTEMPTS   SINCE   REASON
shop        web    wanted     Annotated   yes        yes         0          60m
shop        db     wanted     Failed      no         yes         36         5m      xdp.attach: busy; unannotate: forbidden
shop        old    wanted     Failed      outdated   no          1          -       tc.attach: no memory
shop        new    wanted     Pending     unknown    no          0          3s      waiting for a sandbox
test        out    unwanted   Unmanaged   no         no          0          -
test        what   unknown    Unmanaged   unknown    yes         0          -       left as it is until its intent is known
-           0a1b   deleted    Detaching   yes        no          0          -       keeps its programs until its sandbox is gone

Not enforced: 2 of 4 wanted pods.
Annotated but not enforced: 1.
Leftovers are not pruned: no bpffs
`, "status", answeringStatus(t, mixedNode))
}

func TestStatusOfPlansAndOfAnObserver(t *testing.T) {
	daemon := answeringStatus(t, `{"version": 1, "synced": true, "ready": true, "wanted": 2, "unenforced": 2, "observing": true, "wouldChange": 1, "pods": [
{"namespace": "shop", "name": "web", "intent": "wanted", "plan": "gold\u001b", "inspected": true, "would": ["audit.attach", "old.detach"],
 "namedParts": [{"name": "tc", "condition": "current"}, {"name": "audit", "condition": "missing"}, {"name": "old", "surplus": true}],
 "hooks": [{"part": "tc", "interface": "eth0", "point": "tc-egress"}, {"part": "audit", "point": "cgroup", "verdict": "doubtful", "cause": "why"}]},
{"namespace": "shop", "name": "new", "intent": "wanted"}]}`)
	expectOutput(t, `NAMESPACE   NAME   INTENT   PLAN       STATE       ENFORCED   ANNOTATED   ATTEMPTS   SINCE   REASON
shop        web    wanted   gold\x1b   Unmanaged   no         no          0          -       would call audit.attach, old.detach
shop        new    wanted   -          Unmanaged   unknown    no          0          -

This daemon only observes. Pods that it would change: 1.
Not enforced: 2 of 2 wanted pods.
`, "status", daemon)
	got, err := runCLI(t, "status", daemon, "web")
	for _, want := range []string{
		`Plan: gold\x1b`, "Parts: tc current, audit missing, old surplus", "Reason: would call audit.attach, old.detach",
		"PART INTERFACE HOOK", "tc eth0 tc-egress", "audit - cgroup", "doubtful: audit: cgroup: why",
	} {
		if err != nil || !strings.Contains(strings.Join(strings.Fields(got), " "), want) {
			t.Errorf("error %v; want %q in:\n%s", err, want, got)
		}
	}
}

func TestStatusVerdict(t *testing.T) {
	const enforced, waiting = `{"intent": "wanted", "enforced": true}`, `{"intent": "wanted", "state": "Pending"}`
	for fields, want := range map[string]string{
		`"synced": false`: "No pod is wanted.\nNot ready: the list of pods is not complete yet.\n",
		`"synced": true`:  "No pod is wanted.\nNot ready: some pods have not had their first attempt yet.\n",
		`"synced": true, "ready": true, "wanted": 1, "pods": [` + enforced + `]`:                 "\nEnforced: 1 of 1 wanted pods.\n",
		`"synced": true, "ready": true, "wanted": 2, "pods": [` + enforced + "," + waiting + `]`: "\nEnforced: 1 of 2 wanted pods. The others have no sandbox yet.\n",
	} {
		if got, err := runCLI(t, "status", answeringStatus(t, `{"version": 1, `+fields+`}`)); err != nil || !strings.HasSuffix(got, want) {
			t.Errorf("%s: got %q, %v; want %q", fields, got, err, want)
		}
	}
}

func TestStatusOfOnePod(t *testing.T) {
	body, err := os.ReadFile("../../metrics/testdata/status.json")
	if err != nil {
		t.Fatal(err)
	}
	daemon := answeringStatus(t, string(body))
	expectOutput(t, `Name:         db
Namespace:    shop
UID:          uid-db
IPs:          10.0.0.2
Sandbox:      /run/netns/uid-db (cookie 2)
Intent:       wanted
State:        Failed for 0s
Enforced:     no
Annotated:    yes
Parts:        control current, xdp missing, tc current
Failing op:   xdp.attach
Error:        eth0: another program holds the hook: "foreign"
Withdrawal:   forbidden
Attempts:     1, failing for 0s
Next retry:   in 50ms

Hooks:
  INTERFACE   HOOK              WANTED      FOUND            MODE     AHEAD OF OURS    VERDICT
  eth0        xdp               v1 (id 2)   foreign (id 1)   driver   -                -
  eth0        peer-tc-ingress   v1 (id 3)   v1 (id 3)        tcx      foreign (id 1)   doubtful

  doubtful: eth0: peer-tc-ingress: "foreign" runs ahead of ours, and could end the chain

History:
  TIME (UTC)     AGE   FROM        TO          REASON
  00:00:00.000   10s   Unmanaged   Pending     wanted
  00:00:00.000   10s   Pending     Attaching   attempt starts
  00:00:00.000   10s   Attaching   Attached    every part seen
  00:00:00.000   10s   Attached    Annotated   annotation in place
  00:00:10.000   0s    Annotated   Pending     xdp drifted
  00:00:10.000   0s    Pending     Attaching   attempt starts
  00:00:10.000   0s    Attaching   Failed      error: eth0: another program holds the hook: "foreign"
`, "status", daemon, "shop/db")
	expectOutput(t, string(body), "status", daemon, "-o", "json", "shop/db")
}

func actsOnATerminal(text string) bool {
	return strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }) || strings.Contains(text, "\nforged")
}

func TestStatusKeepsADaemonsTextFromTheTerminal(t *testing.T) {
	const evil = "\x1b[2J\u009b\u202e\U000e0041\x7f\t\r\nforged"
	program := metrics.Program{ID: 1, Name: evil}
	status := metrics.Status{Version: 1, PruneError: evil, Pods: []metrics.Pod{{
		UID: evil, Namespace: evil, Name: evil, NetnsCookie: 1, NetnsPath: evil, Parts: map[string]string{"xdp": evil},
		Hooks: []metrics.Hook{{Interface: evil, Point: evil, Mode: evil, Wanted: program, Found: program, Ahead: []metrics.Program{program},
			Skipped: []metrics.Program{program}, Verdict: evil, Cause: evil}},
		Op: evil, Error: evil, WithdrawError: evil, History: []metrics.Transition{{Reason: evil, Op: evil, Error: evil}},
	}}}
	body, err := json.Marshal(status)
	if err != nil {
		t.Fatal(err)
	}
	daemon := answeringStatus(t, string(body))
	for _, arg := range []string{"--output=table", "pod", "--output=json"} {
		got, err := runCLI(t, "status", daemon, arg)
		if err != nil || !strings.Contains(got, "forged") || actsOnATerminal(got) {
			t.Errorf("%s: %v: %q", arg, err, got)
		}
		if arg == "--output=json" {
			var decoded metrics.Status
			if err := json.Unmarshal([]byte(got), &decoded); err != nil || !gocmp.Equal(decoded, status) {
				t.Errorf("the escapes changed the JSON: %v\n%s", err, got)
			}
		}
	}
	expectOutput(t, ":4\n", "__complete", "status", daemon, "")
}

func TestStatusErrorsNameTheCause(t *testing.T) {
	gone := httptest.NewServer(nil)
	gone.Close()
	for _, c := range []struct {
		daemon http.Handler
		args   []string
		status int
		want   string
	}{
		{nil, []string{"--address", gone.Listener.Addr().String()}, exitFailed, "connection refused; is it running"},
		{http.NotFoundHandler(), nil, exitFailed, "it does not serve /status; is this its --status-address?"},
		{http.RedirectHandler("/elsewhere", http.StatusFound), nil, exitFailed, "302 Found"},
		{answering(500, "text/plain", "broken\x1b[2J\nforged"), nil, exitFailed, `500 Internal Server Error: broken\x1b[2J\nforged`},
		{answering(200, "text/html", "<html>"), nil, exitFailed, `it answers with "text/html", not application/json`},
		{answering(200, "application/json", `{"pods": `), nil, exitFailed, "its answer is no status"},
		{answering(200, "application/json", `{}`), nil, exitFailed, "it has no version"},
		{answering(200, "application/json", `{"version": 2, "pods": 3}`), nil, exitFailed, "version 2, and this podenroll reads 1"},
		{answering(200, "application/json", strings.Repeat(" ", maxAnswer+1)), nil, exitFailed, "larger than 16 MiB"},
		{answering(200, "application/json", `{"version": 1}`), []string{"shop/none"}, exitFailed, `it knows no pod "shop/none"`},
		{http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }), []string{"--timeout=1ns"}, exitFailed, "no answer within 1ns"},
		{nil, []string{"--timeout=0"}, exitInvalid, "--timeout must be positive"},
		{nil, []string{"--address=http://127.0.0.1:1"}, exitInvalid, "it must be HOST:PORT"},
		{nil, []string{"--address=a b:1"}, exitInvalid, `--address "a b:1"`},
		{nil, []string{"-o", "yaml"}, exitInvalid, `--output must be table or json, not "yaml"`},
		{nil, []string{"a", "b"}, exitInvalid, "at most one pod"},
		{nil, []string{""}, exitInvalid, "at most one pod"},
	} {
		args := append([]string{"status", daemonFlag(t, cmp.Or(c.daemon, http.NotFoundHandler()))}, c.args...)
		out, err := runCLI(t, args...)
		if text := fmt.Sprint(err); exitStatusOf(err) != c.status || !strings.Contains(text, c.want) || actsOnATerminal(text) || out != "" {
			t.Errorf("got %d, %q and the output %q; want %d and %q", exitStatusOf(err), text, out, c.status, c.want)
		}
	}
}

func TestCompletion(t *testing.T) {
	expectOutput(t, "test/out\ntest/what\n:4\n", "__complete", "status", answeringStatus(t, mixedNode), "te")
	expectOutput(t, "table\njson\n:4\n", "__complete", "status", "-o", "")
	for _, shell := range []string{"bash", "zsh", "fish", "powershell"} {
		if script, err := runCLI(t, "completion", shell); err != nil || !strings.Contains(script, "__complete") {
			t.Errorf("%s: %v: %.100q", shell, err, script)
		}
	}
}
