package oracle

import (
	"fmt"
	"slices"
	"time"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm"
)

// honest-annotation: the annotation is set only right after every part was seen in
// place, and on opt-out goes only after every part has.

// annotation is what the daemon knows of a pod's annotation.
type annotation struct {
	set     bool
	version uint64
	// inDoubt tells that a write has failed since the last that succeeded, and
	// failedToSet that one of those was an annotate. Either may have been applied.
	inDoubt, failedToSet bool
}

func (a *annotation) mayBeSet() bool { return a.set || a.failedToSet }

// learn takes in a version of the API object, unless it knows a later one.
func (a *annotation) learn(set bool, version uint64) {
	if version >= a.version {
		a.set = set
		a.version = version
	}
}

func (a *annotation) written(set bool, version uint64) {
	a.inDoubt = false
	a.failedToSet = false
	a.learn(set, version)
}

func (a *annotation) writeFailed(set bool) {
	a.inDoubt = true
	if set {
		a.failedToSet = true
	}
}

// lastLook is the inspection that may come right before an annotate.
type lastLook struct {
	// enforcedAt is when the pod's last call ended, if that saw it enforced, or never.
	enforcedAt time.Duration
	// number is that of the last inspection that can only have been a look by itself.
	number int
}

// whyUnproven returns why the pod may not be called enforced now, or "".
func (p *pod) whyUnproven() string {
	if !p.HasLingered {
		if p.parts().enforcedIn(&p.Truth) {
			return ""
		}
		return p.parts().whatIsMissing(&p.Truth)
	}
	// Several sandboxes cannot be seen at one instant.
	for _, s := range p.living {
		if p.answersFor(s) && s.finding != findingEnforced {
			return fmt.Sprintf("its sandbox with %v was not seen enforced", s.IPs[0])
		}
	}
	if !p.anySandbox((*sandbox).enforced) {
		return "none of its sandboxes is enforced"
	}
	return ""
}

// checkWriteIsTrue is for every write but a withdrawal.
func (o *Oracle) checkWriteIsTrue(c *Call) {
	p := c.pod
	if c.Op == fsm.OpUnannotate {
		if !p.Truth.Clean {
			o.forbidden(c, HonestAnnotation, "before every part was gone")
		}
		return
	}
	switch why := p.whyUnproven(); {
	case why != "":
		o.forbidden(c, HonestAnnotation, "while the pod was not enforced: "+why)
	case p.lastLook.enforcedAt != o.now:
		o.forbidden(c, HonestAnnotation, "without an inspection right before it")
	}
}

func (o *Oracle) checkAttachedIsTrue(p *pod) {
	if why := p.whyUnproven(); why != "" {
		o.violated(p, HonestAnnotation, "it is called Attached, but "+why)
	}
}

// checkReportIsTrue holds the backend to an inspection that finds all in place. One
// without a cookie may be about any sandbox of the pod.
func (o *Oracle) checkReportIsTrue(c *Call, report *backend.Report) {
	if !report.Enforced() {
		return
	}
	p, lookedAt := c.pod, o.config.Plans.of(c.Pod.Plan)
	if c.Leaving && len(lookedAt) == 0 && len(report.Named) == 0 {
		lookedAt = builtIn // a Backend has no other
	}
	if len(c.Trusted) > 0 {
		lookedAt = slices.DeleteFunc(slices.Clone(lookedAt), func(part backend.PartSpec) bool { return slices.Contains(c.Trusted, part.Name) })
		if len(lookedAt) == 0 {
			return
		}
	}
	confirms := func(s *sandbox) bool { return s != nil && lookedAt.enforcedIn(&s.Truth) }
	if !confirms(p.livingAt(c.Sandbox.Cookie)) && (c.Sandbox.Cookie != 0 || !p.anySandbox(confirms)) {
		o.violated(p, HonestAnnotation, "inspect reported every part in place, but "+lookedAt.whatIsMissing(&p.Truth))
	}
}
