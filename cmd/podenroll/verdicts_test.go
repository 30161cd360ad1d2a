package main

import (
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

const judgedNode = `{"version": 1, "synced": true, "ready": true, "wanted": 5, "unenforced": 1, "doubtful": 2, "pods": [
{"namespace": "shop", "name": "a", "intent": "wanted", "state": "Annotated", "enforced": true, "annotated": true, "hooks": [
 {"interface": "eth0", "point": "xdp", "verdict": "doubtful", "cause": "cni redirects: use --inbound"},
 {"interface": "eth1", "point": "xdp", "verdict": "doubtful", "cause": "cni redirects: use --inbound"}]},
{"namespace": "shop", "name": "b", "intent": "wanted", "state": "Annotated", "enforced": true, "annotated": true, "hooks": [
 {"interface": "eth0", "point": "xdp", "verdict": "doubtful", "cause": "cni redirects: use --inbound"}]},
{"namespace": "shop", "name": "c", "intent": "wanted", "state": "Annotated", "enforced": true, "annotated": true, "hooks": [
 {"interface": "eth0", "point": "tc-egress", "verdict": "covered", "found": {"name": "ours"}, "skipped": [{"name": "cni"}]}]},
{"namespace": "shop", "name": "d", "intent": "wanted", "state": "Failed", "inspected": true, "op": "tc.attach", "error": "eth0: packets bypass the program: l3s",
 "hooks": [{"interface": "eth0", "point": "tc-ingress", "verdict": "bypassed", "cause": "l3s\u001b[2J"}]},
{"namespace": "shop", "name": "e", "intent": "wanted", "state": "Annotated", "enforced": true, "annotated": true, "hooks": [
 {"interface": "eth0", "point": "xdp", "verdict": "covered"}]}]}`

func TestStatusShowsVerdicts(t *testing.T) {
	expectOutput(t, `NAMESPACE   NAME   INTENT   STATE       ENFORCED   ANNOTATED   ATTEMPTS   SINCE   REASON
shop        a      wanted   Annotated   yes        yes         0          -       doubtful: eth0: xdp: cni redirects: use --inbound
shop        b      wanted   Annotated   yes        yes         0          -       doubtful: eth0: xdp: cni redirects: use --inbound
shop        c      wanted   Annotated   yes        yes         0          -       skips others: eth0: tc-egress: "ours" can return TC_ACT_OK, which skips "cni": return TC_ACT_UNSPEC instead
shop        d      wanted   Failed      no         no          0          -       tc.attach: eth0: packets bypass the program: l3s
shop        e      wanted   Annotated   yes        yes         0          -

Not enforced: 1 of 5 wanted pods.
Enforced, but packets could get past the programs: 2.
`, "status", answeringStatus(t, judgedNode))
}

func TestDoctorAsksTheAgentAboutItsHooks(t *testing.T) {
	addressOf := func(status string) string { return strings.TrimPrefix(answeringStatus(t, status), "--address=") }
	gone := httptest.NewServer(nil)
	gone.Close()
	absent := gone.Listener.Addr().String()
	for _, c := range []struct {
		address string
		want    []string
	}{
		{"", nil},
		{addressOf(`{"version": 1}`), []string{"ok: the agent has no verdict on any hook"}},
		{addressOf(`{"version": 1, "pods": [{"hooks": [{"verdict": "covered"}]}]}`), []string{"ok: no way round the programs is known; hooks covered: 1"}},
		{addressOf(judgedNode), []string{
			"warning: doubtful in shop/a and 1 more: xdp: cni redirects: use --inbound",
			`warning: skips others in shop/c: tc-egress: "ours" can return TC_ACT_OK, which skips "cni": return TC_ACT_UNSPEC instead`,
			`warning: bypassed in shop/d: tc-ingress: l3s\x1b[2J`,
		}},
		{absent, []string{"warning: not checked: the daemon at " + absent + ": connection refused; is it running, and is this its --status-address?"}},
	} {
		checks, err := (&podsDoctor{c.address}).checks(t.Context())
		var got []string
		for _, check := range checks {
			got = append(got, string(check.Verdict)+": "+check.Found)
		}
		if diff := cmp.Diff(c.want, got); err != nil || diff != "" {
			t.Errorf("%v (-want +got):\n%s", err, diff)
		}
	}
}
