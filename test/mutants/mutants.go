package main

// mutant is one deliberate fault.
type mutant struct {
	name  string
	edits []edit
}

// edit makes the one place in file that reads old read new.
type edit struct{ file, old, new string }

func one(name, file, old, replacement string) mutant {
	return mutant{name, []edit{{file, old, replacement}}}
}

const (
	setup    = "fsm/core_setup.go"
	teardown = "fsm/core_teardown.go"
	events   = "fsm/core_events.go"
	calls    = "fsm/core_calls.go"
	next     = "fsm/core_next.go"
	schedule = "fsm/core_schedule.go"
	timing   = "fsm/core_timing.go"
	write    = "fsm/core_write.go"
	failure  = "fsm/core_failure.go"
	steps    = "fsm/steps.go"
	status   = "fsm/status.go"
	claim    = "fsm/internal/podstate/claim.go"
	lanes    = "fsm/internal/sched/lanes.go"

	allCurrent = "[3]backend.Finding{{Condition: backend.Current}, {Condition: backend.Current}, {Condition: backend.Current}}"
)

// before puts code in front of the one place in file that reads anchor.
func before(name, file, anchor, code string) mutant { return one(name, file, anchor, code+"\n"+anchor) }

// swallow makes an attach's error pass for success.
func swallow(name, op string) mutant {
	return before(name, calls, "	failure := c.failureOf(call.op, r.Err)\n", "if call.op == backend."+op+" { r.Err = nil }")
}

var mutants = []mutant{
	before("annotate before attach", steps, "	inSandbox(p, backend.AttachOp(part.Name), call)\n",
		"if p.Claim.MayBeMissing() { inSandbox(p, OpAnnotate, call); return }"),
	swallow("swallow an XDP error", "OpXDPAttach"),
	swallow("swallow a TC error", "OpTCAttach"),
	before("give up after five retries", timing, "	if p.Leads.Waiting() && ",
		"if p.Timing.Failures() > 5 { p.Timing.SetDue(c.now.AddDate(1, 0, 0)) }"),
	before("let an update reset the backoff", events, "		p.Claim.ObserveVersion(in.Version)\n",
		"if p.state == Failed { c.restart(p, reasonRetry); c.schedule(p) }"),
	before("trust the annotation at start", setup, "	p.Leads.Saw(report)\n",
		"if p.Claim.Annotated() && !p.Evidence.Inspected() { report.Parts = "+allCurrent+" }"),
	one("skip the intent check on retry", events, "	p.Desire.Take(goalOf(in))\n", "if p.state != Failed { p.Desire.Take(goalOf(in)) }\n"),
	before("prune before sync", "fsm/core.go", "	if c.classify == nil {\n", "c.listing.dueAt = now"),
	before("never prune", "fsm/core_listing.go", "		if p == nil {\n", "if p == nil { continue }"),
	one("accept an outdated program", setup, "	if report.Enforced() {\n", "	if report.Protected() {\n"),
	before("detach before upgrading", steps, "	inSandbox(p, backend.AttachOp(part.Name), call)\n",
		"if part.Condition == backend.Outdated { inSandbox(p, backend.DetachOp(part.Name), call); return }"),
	before("key pods by name", events, "	p := c.pods[in.UID]\n", "if holder := c.names[nameOfPod(in)]; holder != nil { in.UID = holder.uid }"),
	one("remove the annotation before teardown", teardown, "!p.Evidence.MayHaveParts() && !p.Claimed()", "!p.Evidence.MayHaveParts() || p.Claimed()"),
	one("skip the drift check", timing, "p.Timing.SetCheck(at, ", "p.Timing.SetCheck(time.Time{}, "),
	one("join errors in arrival order", "backend/interfaces.go", "{ return strings.Compare(a.Error(), b.Error()) })", "{ return 0 })"),

	one("never withdraw a false claim", failure, "p.Claim.WithdrawBy(c.now)", "p.Claim.CancelWithdrawal()"),
	one("withdraw at the first failed lookup", claim, "c.uninspectableSince.Add(grace)", "c.uninspectableSince"),
	one("write without a last look", write, "p.state == Attached && !justSeen {", "false && !justSeen {"),
	one("believe a stale echo", claim, "{ return version != 0 && version < c.version }", "{ return false }"),
	one("assume that a failed write was not applied", claim, "c.maybeSet = true", "c.maybeSet = false"),
	one("repair at full speed", timing, "p.Timing.SettledWithin(c.now, policy.Period) {", "false {"),
	one("retry a permanent error fast", timing, "Permanent: failure.Permanent()", "Permanent: false"),
	one("ignore retry-after", write, "c.now.Add(failure.After)", "c.now"),
	one("tear down a force-deleted pod that still runs", teardown, "case p.Ended() && report.Running", "case p.Ended() && !p.Absent() && report.Running"),
	one("act on unknown intent", "fsm/internal/podstate/pod.go", "p.Desire.Paused() && !p.Absent() }", "p.Desire.Paused() && p.Goal() == GoalNone }"),
	{"call again while a call hangs", []edit{
		{schedule, "latest(p.Timing.DueAt(), c.overdueAt(p.backendCall))", "p.Timing.DueAt()"},
		{next, "	if stuck != nil {\n", "	if stuck.awaited() {\n"},
	}},
	before("report a failure every time", "fsm/notice.go", "	switch verdict {\n", "verdict = noticelimit.New"),

	one("strip a live sandbox for another", "backend/fake/daemon.go",
		"k.sweep(uid, part, k.exists)", "k.sweep(uid, part, func(m *marker) bool { return m.cookie == ns.cookie })"),
	one("look after one sandbox only", setup, "	if !p.Leads.HasNext() {\n", "	if justSeen || !p.Leads.HasNext() {\n"),
	one("let an older sandbox stand in", "fsm/internal/podstate/sight.go", " || announcedGone && !addedLeft", " || announcedGone && addedLeft && false"),
	one("never ask the markers", setup, "{ return p.Evidence.Owned() || !c.listing.done }", "{ return false }"),
	before("swallow a missing sandbox after an ADD", setup, "	default:\n		c.failForWantOfSandbox(p)\n",
		"case p.Leads.Waiting(): p.Attempt.End(); p.Timing.SetDue(c.now.Add(c.settings.Retry.Period))"),
	one("queue a new pod behind the retries", events, "SetLane(p.firstLane())", "SetLane(sched.Retry)"),
	one("let an update end an ADD's priority", events, "	case p.Leads.Waiting():\n", "	case why == reasonEnroll || !p.Presence.Listed():\n"),
	before("let checks yield to failing pods", lanes, "	case checksPress && workers.backgroundFull():\n", "case l.Waiting(Retry): return Retry"),
	one("let checks starve the retries", lanes, "l.PassedOver.Retry >= retryPatience:", "false:"),
	one("keep a hanging call's worker", "fsm/internal/sched/workers.go", "started.Add(SlowAfter)", "started.Add(time.Second)"),
	one("hide late checks", next, "		c.counters.lateChecks++\n", ""),
	one("let writes go before withdrawals", schedule, "sched.Withdrawal", "sched.Write"),
	one("warn of an ordinary deletion", failure, "failure.NotFound() && c.mayBeEnding(p) {", "false {"),
	one("call an opt-out a recovery", events, "p.limiter.EndFailures()", "_ = p.limiter"),
	one("take a conflict for no loss", "fsm/internal/callerr/callerr.go", " || errors.Is(f.Err, backend.ErrConflict)", ""),
	one("presume protection without a marker", status, " && (p.Evidence.Owned() || !c.listing.tried())", ""),
	one("trust the marker of a dead sandbox", "fsm/internal/podstate/evidence.go", "!report.Running || couldEnter", "couldEnter"),
	one("trust the marker of a bare sandbox", "fsm/internal/podstate/evidence.go", " && sightOf(report) == Bare", " && false"),
	one("turn pods unready in a failed upgrade", status, "return !p.Evidence.Witnessed() &&", "return false &&"),
	before("answer an ADD for any sandbox", setup, "	p.Evidence.Verify()\n", "for _, at := range p.Leads.EndWaits() { c.answer(p, at, nil) }"),
	one("take an older sandbox for an ADD's", steps, "lead.Waiting && lead.Sandbox.Cookie == 0", "false"),
	before("call a pod protected before the inspection", setup, "	p.Attempt.GoTo(podstate.Confirm)\n",
		"p.Leads.Saw(&backend.Report{Running: true, Parts: "+allCurrent+"})"),
	one("tear down a Failed pod that still runs", teardown, "case p.Ended() && report.Running", "case p.Absent() && report.Running"),
	one("let a Failed pod keep a false claim", teardown, "	if p.Evidence.Faulty() {\n", "	if false {\n"),
	one("let a stranger hold up the uninstall", teardown, "!c.uninstalling || p.Evidence.Owned() || p.Claimed() {", "true {"),
	one("keep a deleted pod's name", events, "	c.releaseName(p)\n	wasAbsent", "	wasAbsent"),
	before("let a pod start before its last part", setup, "	part := o.op.Attaches()\n",
		"for _, at := range p.Leads.EndWaits() { c.answer(p, at, nil) }"),
	one("prune a running pod that only the runtime knew", teardown, "case p.Ended() && report.Running &&", "case p.Ended() && !p.Presence.Orphan() && report.Running &&"),
	one("write to a pod without an API object", schedule, "!p.atRest() || p.Presence.Objectless() {", "!p.atRest() {"),
	one("hold static pods until the API server answers", "fsm/core_enroll.go", "	if wasWanted {\n", "	if !c.synced && pod.RuntimeOnly { p.Presence.Delete() }\n	if wasWanted {\n"),
	one("credit a new mirror with the old one's write", calls, " && call.mirrorUID == p.Claim.MirrorUID() {", " {"),
}
