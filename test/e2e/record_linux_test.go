package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"

	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/metrics"
)

// testRecordAndReplay follows an operator from a real failure to its replay.
func testRecordAndReplay(n *node) {
	fine, stuck := n.runPod("healthy-pod"), n.runPod("blocked-pod")
	stuck.block()
	// After two fast retries the history stands still, so that it can be compared.
	agent := n.startAgent(withXDP, "--retry-fast=2", "--retry-period=1h")
	n.awaitEnrolled(fine)
	eventually(n.T, "the fast retries are over", func() bool {
		p := n.status(stuck)
		return p.Attempts == 3 && p.State == fsm.Failed && n.status(fine).State == fsm.Annotated
	})
	n.checkDiagnosis(stuck)

	want := [][]change{changes(n.status(fine).History), changes(n.status(stuck).History)}
	if len(want[0]) != 4 || len(want[1]) != 9 {
		n.Fatalf("the agent's histories are %v", want)
	}
	dir := n.TempDir()
	file, anonymized := filepath.Join(dir, "node.yaml"), filepath.Join(dir, "anonymized.yaml")
	n.podenroll("record", file)
	n.podenroll("record", "--anonymize", anonymized)
	agent.stop(unix.SIGTERM)

	// A status has the wall clock's times, and a recording the monotonic clock's.
	sameTime := cmpopts.EquateApprox(0, 50)
	if diff := cmp.Diff(want, n.replay(file), sameTime); diff != "" {
		n.Errorf("(-agent +replay):\n%s", diff)
	}
	for i, c := range want[1] {
		if c.Error != "" {
			want[1][i].Error = "…: another program holds the hook: XDP program … (error 1)"
		}
	}
	if diff := cmp.Diff(want, n.replay(anonymized), sameTime); diff != "" {
		n.Errorf("(-agent +anonymized replay):\n%s", diff)
	}
	for path, named := range map[string]bool{file: true, anonymized: false} {
		text, err := os.ReadFile(path)
		must(n.T, err)
		for _, private := range []string{n.name, fine.name, stuck.name, fine.uid, stuck.uid, n.lastIP.String(), "foreign"} {
			if strings.Contains(string(text), private) != named {
				n.Errorf("%s has %q: %t", filepath.Base(path), private, !named)
			}
		}
	}
}

func (n *node) checkDiagnosis(stuck *pod) {
	_, exposition := n.fetch("/metrics")
	shown := n.podenroll("status") + n.podenroll("status", stuck.name) + exposition
	for _, pattern := range []string{
		`healthy-pod +wanted +Annotated +yes +yes +0 `,
		`blocked-pod +wanted +Failed +no +no +3 .* xdp.attach: eth0: another program holds the hook`,
		`Not enforced: 1 of 2 wanted pods`,
		fmt.Sprintf(`eth0 +xdp +\w+ \(id \d+\) +foreign \(id %d\) +driver`, stuck.programs()[0]),
		`(?m)^podenroll_unenforced_pods 1$`,
		`(?m)^podenroll_retries_total{class="\w+",op="xdp.attach"} 3$`,
	} {
		if !regexp.MustCompile(pattern).MatchString(shown) {
			n.Errorf("no %q in:\n%s", pattern, shown)
		}
	}
	for path, want := range map[string]int{"/readyz": http.StatusOK, "/readyz/strict": http.StatusServiceUnavailable, "/status": http.StatusNotFound} {
		if code, body := n.fetch(path); code != want {
			n.Errorf("%s on the metrics port: %d %s", path, code, body)
		}
	}
}

// podenroll runs the command without any capability, and returns its output.
func (n *node) podenroll(args ...string) string {
	n.Helper()
	p := start(n.T, []corev1.Capability{}, nil, filepath.Join(n.cluster.bin, "podenroll"), args...)
	p.wantExit(0)
	return p.output()
}

func (n *node) status(p *pod) metrics.Pod {
	var status metrics.Status
	must(n.T, json.Unmarshal([]byte(n.podenroll("status", "-o", "json", p.uid)), &status))
	return status.Pods[0]
}

// change is a transition, at so many milliseconds after the pod's first.
type change struct {
	Milliseconds      float64
	From, To          fsm.State
	Reason, Op, Error string
}

func changes(history []metrics.Transition) (all []change) {
	for _, t := range history {
		all = append(all, change{t.Time.Sub(history[0].Time).Seconds() * 1000, t.From, t.To, t.Reason, string(t.Op), t.Error})
	}
	return all
}

// replay returns each pod's transitions, the shortest list first.
func (n *node) replay(file string) [][]change {
	var output struct {
		Results []struct {
			Events []struct {
				change
				At        float64
				Kind, UID string
			}
		}
	}
	must(n.T, json.Unmarshal([]byte(n.podenroll("replay", "--json", "--html", file+".html", file)), &output))
	byUID, first := map[string][]change{}, map[string]float64{}
	for _, e := range output.Results[0].Events {
		if e.Kind != "transition" {
			continue
		}
		if byUID[e.UID] == nil {
			first[e.UID] = e.At
		}
		e.Milliseconds = (e.At - first[e.UID]) * 1000
		byUID[e.UID] = append(byUID[e.UID], e.change)
	}
	return slices.SortedFunc(maps.Values(byUID), func(a, b []change) int { return len(a) - len(b) })
}
