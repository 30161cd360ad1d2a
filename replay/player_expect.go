package replay

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/google/go-cmp/cmp"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/replay/internal/oracle"
)

func (p *player) expect(s *Step) {
	pods := []*pod{nil} // the whole node
	if s.Pod != "" {
		pods = p.selectPods(s.Pod)
	}
	if len(pods) == 0 {
		return
	}
	wanted, found := map[string]string{}, map[string]string{}
	for _, b := range s.expect.calls {
		if n := p.callsOf(pods, b.op); n < b.least || n > b.most {
			name := "calls of " + string(b.op)
			wanted[name] = b.String()
			found[name] = strconv.Itoa(n)
		}
	}
	maps.Copy(wanted, s.expect.wanted)
	culprit := pods[0]
	for _, pod := range pods {
		facts := p.findFacts(pod, s.expect)
		maps.Copy(found, facts)
		if !maps.Equal(facts, s.expect.wanted) {
			culprit = pod
			break
		}
	}
	// A count that is out of bounds never reads like its bounds.
	if !maps.Equal(wanted, found) {
		p.fail(culprit, Failure{Message: "the expectation does not hold", Diff: diff(wanted, found)})
	}
}

// callsOf counts the calls for some pods since the last mark. A nil pod stands for all.
func (p *player) callsOf(pods []*pod, op backend.Op) int {
	n := 0
	for _, pod := range pods {
		if pod == nil {
			return p.total.since(p.marks, op)
		}
		n += pod.counts.since(p.marks, op)
	}
	return n
}

// findFacts returns the truth about each fact that an expectation names.
func (p *player) findFacts(pod *pod, e *expectation) map[string]string {
	if pod != nil {
		p.look(pod)
	}
	found := map[string]string{}
	for _, f := range facts {
		if _, given := e.wanted[f.name]; given {
			found[f.name] = f.find(p, pod)
		}
	}
	return found
}

// diff is go-cmp's, without the no-break spaces by which it varies from build to
// build.
func diff(wanted, found map[string]string) string {
	return strings.ReplaceAll(cmp.Diff(wanted, found), "\u00a0", " ")
}

func (p *player) countLateChecks(*pod) string { return strconv.Itoa(p.oracle.LateChecks()) }

func (p *player) failedAt(pod *pod) string {
	status := p.status(pod)
	if status.State != fsm.Failed {
		return fmt.Sprintf("(not failed, but %v)", status.State)
	}
	return string(status.Op)
}

// probe reports whether a pod has every part of a plan, and its programs see packets.
func (p *player) probe(pod *pod, plan string) bool {
	if !p.plans.Enforces(plan, &pod.Truth) {
		return false
	}
	if p.planWorld == nil {
		ran, err := p.world.Probe(pod.UID)
		p.must(err)
		return ran
	}
	for _, part := range [...]backend.Part{backend.XDP, backend.TC} {
		if !p.plans.Has(plan, part.String()) {
			continue
		}
		ran, err := p.planWorld.ProbePart(pod.UID, part)
		p.must(err)
		if !ran {
			return false
		}
	}
	return true
}

func (p *player) partsInPlace(pod *pod) []string {
	return slices.DeleteFunc(slices.Clone(p.scenario.vocabulary().parts), func(part string) bool { return !oracle.InPlace(&pod.Truth, part) })
}

func (p *player) would(pod *pod) (ops []string) {
	for _, op := range p.status(pod).Would {
		ops = append(ops, string(op))
	}
	return ops
}

func (p *player) programOf(pod *pod) string {
	xdp, tc := pod.Truth.XDP, pod.Truth.TC
	xdp.Unused = xdp.Unused || !p.plans.Has(pod.Object.Plan, "xdp")
	tc.Unused = tc.Unused || !p.plans.Has(pod.Object.Plan, "tc")
	switch {
	case xdp.Unused:
		return tc.Program
	case tc.Unused || xdp.Program == tc.Program:
		return xdp.Program
	default:
		return fmt.Sprintf("(xdp runs '%s', tc '%s')", xdp.Program, tc.Program)
	}
}

func (p *player) leftovers(*pod) string {
	n := 0
	for pod := range p.cluster.Unclean() {
		if !pod.Live() && !pod.Unlisted || pod.Object.Intent == fsm.Unwanted || p.uninstalling {
			n++
		}
	}
	return strconv.Itoa(n)
}
