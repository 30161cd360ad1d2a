package main

import (
	"fmt"
	"strings"

	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/metrics"
)

type program metrics.Program

func (p program) String() string {
	if p.ID == 0 {
		return "none"
	}
	return strings.TrimSpace(fmt.Sprintf("%s (id %d)", p.Name, p.ID))
}

func joinTexts[T fmt.Stringer](values []T) string {
	texts := make([]string, len(values))
	for i, value := range values {
		texts[i] = value.String()
	}
	return strings.Join(texts, ", ")
}

func intentText(p *metrics.Pod) string {
	switch {
	case p.Deleted:
		return "deleted"
	case p.Finished:
		return "finished"
	}
	return p.Intent.String()
}

func stateCell(state fsm.State) cell {
	switch state {
	case fsm.Annotated:
		return cell{state.String(), green}
	case fsm.Failed:
		return cell{state.String(), red}
	case fsm.Unmanaged:
		return cell{text: state.String()}
	default:
		return cell{state.String(), yellow}
	}
}

func enforcedCell(p *metrics.Pod) cell {
	wanted := intentText(p) == fsm.Wanted.String()
	switch {
	case p.Enforced:
		return cell{text: "yes"}
	case p.Protected && wanted:
		return cell{"outdated", yellow}
	case !p.Inspected && (p.State != fsm.Unmanaged || p.Intent == fsm.Unknown):
		return cell{"unknown", yellow}
	case wanted:
		return cell{"no", red}
	}
	return cell{text: "no"}
}

func annotatedCell(p *metrics.Pod) cell {
	switch {
	case !p.Annotated:
		return cell{text: "no"}
	case !p.Enforced && p.Intent != fsm.Unknown:
		return cell{"yes", red}
	}
	return cell{text: "yes"}
}

// reasonText tells why a pod is not where its intent would have it.
func reasonText(p *metrics.Pod) string {
	var reasons []string
	switch {
	case p.Error != "":
		reasons = append(reasons, string(p.Op)+": "+p.Error)
	case p.Intent == fsm.Unknown && !p.Finished:
		reasons = append(reasons, "left as it is until its intent is known")
	case p.State == fsm.Pending && len(p.IPs) == 0 && p.NetnsCookie == 0:
		reasons = append(reasons, "waiting for a sandbox")
	case p.State == fsm.Detaching && p.Deleted:
		reasons = append(reasons, "keeps its programs until its sandbox is gone")
	case p.State == fsm.Attached:
		reasons = append(reasons, "waiting for the annotation to be written")
	}
	if p.WithdrawError != "" {
		reasons = append(reasons, string(fsm.OpUnannotate)+": "+p.WithdrawError)
	}
	return strings.Join(reasons, "; ")
}

// reasonOrRemarks is reasonText, and for a pod without a reason what its hooks warn of.
func reasonOrRemarks(p *metrics.Pod) string {
	if reason := reasonText(p); reason != "" {
		return reason
	}
	return strings.Join(firstRemarks(p), "; ")
}
