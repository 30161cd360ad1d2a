package backendtest

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"testing"

	"github.com/podenroll/podenroll/backend"
)

var (
	setUp    = []backend.Part{backend.Control, backend.XDP, backend.TC}
	tearDown = []backend.Part{backend.TC, backend.XDP, backend.Control}
	hooks    = []backend.Part{backend.XDP, backend.TC}
)

// node is one case's test, World and daemon. Its helpers fail the test.
type node struct {
	*testing.T
	world   backend.World
	daemon  backend.Backend
	created byte
}

type pod struct {
	backend.Pod
	sandbox backend.Sandbox
}

// withoutSandbox returns p as the state machine knows an orphan.
func (p pod) withoutSandbox() pod { return pod{Pod: backend.Pod{UID: p.UID}} }

func (n *node) must(what string, err error) {
	n.Helper()
	if err != nil {
		n.Fatalf("%s: %v", what, err)
	}
}

func (n *node) wantError(what string, err, want error) {
	n.Helper()
	if !errors.Is(err, want) {
		n.Fatalf("%s: got the error %v, want %v", what, err, want)
	}
}

func (n *node) start(program string) {
	n.Helper()
	var err error
	n.daemon, err = n.world.Start(program)
	n.must("start a daemon", err)
}

func (n *node) create(interfaces int) pod {
	n.Helper()
	return n.createAs(fmt.Sprintf("00000000-0000-4000-8000-%012d", n.created), interfaces)
}

// createAs gives uid a new sandbox with new addresses, and resolves it.
func (n *node) createAs(uid string, interfaces int) pod {
	n.Helper()
	n.created++
	p := pod{Pod: backend.Pod{UID: uid, IPs: []netip.Addr{
		netip.AddrFrom4([4]byte{10, 0, 0, n.created}), netip.AddrFrom16([16]byte{0: 0xfd, 15: n.created}),
	}}}
	var err error
	p.NetnsPath, err = n.world.CreateSandbox(uid, p.IPs, interfaces)
	n.must("create a sandbox", err)
	p.sandbox, err = n.daemon.Resolve(n.Context(), p.Pod)
	n.must("Resolve", err)
	return p
}

func (n *node) attach(p pod, parts ...backend.Part) {
	n.Helper()
	for _, part := range parts {
		n.must("Attach "+part.String(), n.daemon.Attach(n.Context(), p.UID, p.sandbox, part))
	}
}

func (n *node) detach(p pod, parts ...backend.Part) {
	n.Helper()
	for _, part := range parts {
		n.must("Detach "+part.String(), n.daemon.Detach(n.Context(), p.UID, p.sandbox, part))
	}
}

// enroll does as the state machine: it attaches only what is not Current.
func (n *node) enroll(p pod) pod {
	n.Helper()
	report := n.inspect(p)
	for _, part := range setUp {
		if report.Parts[part].Condition != backend.Current {
			n.attach(p, part)
		}
	}
	n.wantEnforced(p)
	return p
}

// remove does as the state machine: it detaches only what is Owned.
func (n *node) remove(p pod) {
	n.Helper()
	report := n.inspect(p)
	for _, part := range tearDown {
		if report.Parts[part].Owned {
			n.detach(p, part)
		}
	}
	n.wantClean(p)
}

func (n *node) truth(p pod) backend.Truth {
	n.Helper()
	truth, err := n.world.Truth(p.UID)
	n.must("Truth", err)
	return truth
}

func (n *node) hookTruth(p pod, part backend.Part) backend.HookTruth {
	n.Helper()
	if part == backend.XDP {
		return n.truth(p).XDP
	}
	return n.truth(p).TC
}

// used returns the hooks that the Backend has a program for.
func (n *node) used(p pod) []backend.Part {
	n.Helper()
	return slices.DeleteFunc(slices.Clone(hooks), func(part backend.Part) bool { return n.hookTruth(p, part).Unused })
}

func (n *node) need(p pod, part backend.Part) {
	n.Helper()
	if n.hookTruth(p, part).Unused {
		n.Skipf("the backend does not use %s", part)
	}
}

// inspect returns a report, having checked that it changed nothing and claims
// nothing that the World does not confirm.
func (n *node) inspect(p pod) backend.Report {
	n.Helper()
	truth := n.truth(p)
	report, err := n.daemon.Inspect(n.Context(), p.UID, p.sandbox)
	n.must("Inspect", err)
	if after := n.truth(p); after != truth {
		n.Fatalf("Inspect changed the kernel\nfrom %+v\n  to %+v", truth, after)
	}
	confirmed := [...]bool{
		backend.Control: truth.Control || truth.ControlOpaque,
		backend.XDP:     truth.XDP.Unused || truth.XDP.Current == truth.Interfaces,
		backend.TC:      truth.TC.Unused || truth.TC.Current == truth.Interfaces,
	}
	for _, part := range setUp {
		if report.Parts[part].Condition == backend.Current && (!report.Running || !confirmed[part]) {
			n.Fatalf("Inspect calls %s current\nreport %+v\n truth %+v", part, report, truth)
		}
	}
	if report.Owned() == truth.Clean {
		n.Fatalf("Owned is %t, and so is Clean\nreport %+v\n truth %+v", truth.Clean, report, truth)
	}
	for _, hook := range report.Hooks {
		if problem := problemOfVerdict(&hook, &report); problem != "" {
			n.Fatalf("%s: %+v", problem, hook)
		}
	}
	return report
}

// problemOfVerdict tells how a hook's verdict contradicts its report, or returns "".
func problemOfVerdict(hook *backend.Hook, report *backend.Report) string {
	needsCause := hook.Verdict == backend.Doubtful || hook.Verdict == backend.Bypassed
	switch {
	case !needsCause && hook.Verdict != backend.Covered && hook.Verdict != "":
		return "a hook has an unknown verdict"
	case needsCause != (hook.Cause != ""):
		return "exactly the doubtful and the bypassed hooks should have a cause"
	case hook.Verdict != "" && hook.Found.ID == 0:
		return "a hook without a program has a verdict"
	case hook.Verdict == backend.Covered && len(hook.Ahead) > 0:
		return "a hook is called covered although another program runs first"
	case hook.Verdict == backend.Bypassed && report.Protected():
		return "a pod with a bypassed hook is called protected"
	}
	return ""
}

func (n *node) wantCondition(p pod, part backend.Part, want backend.Condition) {
	n.Helper()
	if got := n.inspect(p).Parts[part].Condition; got != want {
		n.Fatalf("%s is %s, want %s", part, got, want)
	}
}

func (n *node) wantEnforced(p pod) {
	n.Helper()
	if report := n.inspect(p); !report.Enforced() {
		n.Fatalf("not enforced: %+v", report)
	}
	if truth := n.truth(p); !truth.Control || truth.Stale {
		n.Fatalf("want control state, and nothing from an earlier sandbox: %+v", truth)
	}
	seen, err := n.world.Probe(p.UID)
	n.must("Probe", err)
	if !seen {
		n.Fatal("the programs did not see the probe's packets")
	}
}

func (n *node) wantClean(p pod) {
	n.Helper()
	if report := n.inspect(p); report.Owned() {
		n.Fatalf("something is left: %+v", report)
	}
	if slices.Contains(n.list(), p.UID) {
		n.Fatalf("List still has %q", p.UID)
	}
}

func (n *node) list() []string {
	n.Helper()
	uids, err := n.daemon.List(n.Context())
	n.must("List", err)
	return uids
}

func (n *node) wantList(pods ...pod) {
	n.Helper()
	var want []string
	for _, p := range pods {
		want = append(want, p.UID)
	}
	slices.Sort(want)
	if got := n.list(); !slices.Equal(got, want) {
		n.Fatalf("List returned %q, want %q", got, want)
	}
}
