package replay

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/replay/internal/oracle"
)

// This file has what steps are told of a pod.

// detailsOfNew returns those of a pod that a create step makes, or nil if there is no step to tell.
func (p *player) detailsOfNew(s *Step, name string) *backend.Details {
	if p.rigs == nil {
		return nil
	}
	_, shortName, _ := strings.Cut(name, "/")
	return &backend.Details{ServiceAccount: cmp.Or(s.Account, "default"), Labels: map[string]string{"app": shortName}}
}

func (p *player) setMetadata(s *Step, pod *pod) {
	if pod.Object.Details == nil {
		p.cluster.Publish(pod.Pod)
		return
	}
	details := *pod.Object.Details
	details.Labels = withPair(details.Labels, s.Label)
	details.Annotations = withPair(details.Annotations, s.Annotation)
	p.cluster.SetDetails(pod.Pod, &details)
}

// withPair returns a map that also has "key=value", or the same one for "".
func withPair(old map[string]string, pair string) map[string]string {
	key, value, given := strings.Cut(pair, "=")
	if !given {
		return old
	}
	changed := map[string]string{}
	maps.Copy(changed, old)
	changed[key] = value
	return changed
}

// checkStepWasToldTheTruth follows a step's attach that has succeeded. The kit's questions are
// about what Ensure was told, so that must be right by the world.
func (p *player) checkStepWasToldTheTruth(c *call) {
	for _, s := range c.For.Living {
		told, ensured := p.rigNamed(c.Op.Attaches()).Told(c.For.UID, c.Sandbox.Cookie)
		if !ensured || s.StepCookie != c.Sandbox.Cookie {
			continue
		}
		fault := ""
		for _, ip := range slices.Concat(s.IPs, told.IPs) {
			holds, has := slices.Contains(s.IPs, ip), slices.Contains(told.IPs, ip)
			if has && !holds || holds && !has && slices.Contains(c.AllIPs, ip) {
				fault = fmt.Sprintf("the IPs %v, for a sandbox with %v", told.IPs, s.IPs)
			}
		}
		if told.Namespace+"/"+told.Name != c.For.Name || told.ServiceAccount != c.For.Object.Details.ServiceAccount {
			fault = fmt.Sprintf("the name %s/%s and the service account %q", told.Namespace, told.Name, told.ServiceAccount)
		}
		if fault != "" {
			p.failGuarantee(oracle.Violation{Guarantee: oracle.PlanFollowed, Pod: c.For, Message: string(c.Op) + " was told " + fault})
		}
	}
}
