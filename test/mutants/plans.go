package main

const (
	change   = "fsm/core_change.go"
	plan     = "fsm/core_plan.go"
	work     = "fsm/internal/podstate/work.go"
	planOf   = "fsm/internal/podstate/plan.go"
	observe  = "fsm/core_observe.go"
	stepping = "internal/plans/change.go"
	looking  = "internal/plans/inspect.go"
	notes    = "internal/plans/notes.go"
)

// planMutants are the faults that only a history with plans can show.
var planMutants = []mutant{
	one("stop at the first part that fails", change, "	case !p.hasNextChange():\n", "	default:\n"),
	one("forget a part's failure when the next succeeds", change, "len(failures) > 0 {", "len(failures) > 99 {"),
	one("set a part up ahead of what it depends on", work, "j < i && ready", "j < i && ready && len(p.Evidence.report.Named) == 0"),
	one("remove a part ahead of what depends on it", work, "j < len(parts) && ready", "j < len(parts) && ready && len(p.Evidence.report.Named) == 0"),
	before("remove the old plan first", setup, "	p.Claim.CanInspect()\n",
		"if _, surplus := p.NextDetach(); surplus && !p.checking() && !p.Attempt.HasPruned() { p.Attempt.GoTo(podstate.Prune); return }"),
	one("keep the old plan's parts", setup, "; surplus {", "; surplus && false {"),
	one("withdraw the claim for a surplus part", failure, " && p.Attempt.Step().Stage != podstate.Prune", " && podstate.Prune > 0"),
	one("ignore a change of plan", events, "		p.takesPlanOf(in) && p.Plan.Name() != in.Plan ||\n", ""),
	one("call a plan unused at the change", planOf, "earlier := without(p.Held(), name);", "earlier := []string(nil);"),
	one("never call a plan unused", plan, "			c.notice(Notice{Kind: NoticePlanUnused, Plan: name})\n", ""),
	one("believe an inspection over a declared loss", plan, "		p.Plan.Lose(part)\n", ""),
	one("ignore a part's shorter interval", planOf, "verify = min(verify, part.Every)", "verify = min(verify, 3*verify)"),
	one("trust a step past its interval", planOf, "now.Sub(seen)+interval <= every", "now.Sub(seen) <= every"),
	one("trust a step before a write", "fsm/core_session.go", "Kind == podstate.Check &&", "Kind != podstate.Setup &&"),
	one("keep a session after its attempt", "fsm/core_session.go", "		c.out.Sessions = append(c.out.Sessions, session)\n", ""),
	one("let a hint end a backoff", "fsm/core_hint.go", "	if p == nil || p.Timing.Hinted()", "	if p != nil && p.state == Failed {\n		c.Retry(now, uid)\n	}\n	if p == nil || p.Timing.Hinted()"),
	one("drop a hint during an inspection", timing, "if p.Timing.Hinted() {", "if false {"),
	one("miss an annotation that is not used", claim, "return !c.unused && (", "return ("),
	one("let an observer clean up", schedule, "	if c.observing {\n		c.settleObserved(p)", "	if c.observing && !hasLeftovers(p) {\n		c.settleObserved(p)"),
	one("let an observer look only once", observe, "c.nextCheck(c.now, c.settings.Verify)", "c.now.AddDate(1, 0, 0)"),
	one("skip a step whose sandbox is gone", stepping, "	if err := removeAndConfirm(ctx, step, pod); err != nil {", "	if place == nil {\n	} else if err := removeAndConfirm(ctx, step, pod); err != nil {"),
	one("leave a step in an earlier sandbox", looking, "needsNote || len(gone) > 0 {", "needsNote || len(gone) < 0 {"),
	one("remove an IP that another pod has taken", notes, "other.Serial <= n.Serial && ", ""),
	one("remove an IP that another sandbox shares", notes, " && !slices.Contains(staying, other)", ""),
	one("keep the steps of a pod that has lost its sandbox", "fsm/core_sweep.go", "return p.Evidence.Lost() &&", "return false &&"),
	one("forget what depended on a step", "internal/plans/surplus.go", "dependOn(dependent, n.Step)", "dependOn(dependent)"),
	one("tell a step an IP that the sandbox does not hold", "internal/plans/session.go", "len(place.Addresses) == 0 {", "len(place.Addresses) >= 0 {"),
	one("never ask a step what it holds", "internal/plans/plans.go", "	if !lists {", "	if !lists || len(s.name) > 0 {"),
}
