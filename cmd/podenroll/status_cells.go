package main

import (
	"fmt"
	"strings"

	"github.com/podenroll/podenroll/backend"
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
	case !p.Inspected && (p.State != fsm.Unmanaged || p.Intent != fsm.Unwanted):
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

func opsText(ops []backend.Op) string {
	texts := make([]string, len(ops))
	for i, op := range ops {
		texts[i] = string(op)
	}
	return strings.Join(texts, ", ")
}

// partsText tells how each part was at the last inspection, if there was one.
func partsText(p *metrics.Pod) string {
	if len(p.NamedParts) == 0 && p.Parts != nil {
		return fmt.Sprintf("control %s, xdp %s, tc %s", p.Parts["control"], p.Parts["xdp"], p.Parts["tc"])
	}
	texts := make([]string, len(p.NamedParts))
	for i, part := range p.NamedParts {
		texts[i] = part.Name + " " + part.Condition
		if part.Surplus {
			texts[i] = part.Name + " surplus"
		}
	}
	return strings.Join(texts, ", ")
}

// namedPart returns the part that a hook belongs to, unless that goes without saying.
func namedPart(h *metrics.Hook) string {
	if _, builtIn := backend.BuiltIn(h.Part); builtIn {
		return ""
	}
	return h.Part
}

// reasonText tells why a pod is not where its intent would have it.
func reasonText(p *metrics.Pod) string {
	var reasons []string
	switch {
	case p.Error != "":
		reasons = append(reasons, string(p.Op)+": "+p.Error)
	case p.Intent == fsm.Unknown && !p.Finished:
		reasons = append(reasons, "left as it is until its intent is known")
	case len(p.Would) > 0:
		reasons = append(reasons, "would call "+opsText(p.Would))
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
