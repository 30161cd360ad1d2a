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
	schedule = "fsm/core_schedule.go"
	write    = "fsm/core_write.go"
	failure  = "fsm/core_failure.go"
	lanes    = "fsm/internal/sched/lanes.go"
	tracked  = "fsm/core_tracked.go"
)

// swallow makes an attach's error pass for success.
func swallow(name, op string) mutant {
	return one(name, calls, "	c.open(now)\n	p := f.pod\n", "	c.open(now)\n	p := f.pod\n	if f.op == backend."+op+" {\n		r.Err = nil\n	}\n")
}

var mutants = []mutant{
	one("annotate before attach", calls,
		"		call.Op = p.nextChange()\n",
		"		if call.Op = p.nextChange(); p.wanted() && p.needsAnnotation() {\n			call.Op = OpAnnotate\n		}\n"),
	swallow("swallow an XDP error", "OpXDPAttach"),
	swallow("swallow a TC error", "OpTCAttach"),
	one("give up after five retries", failure,
		"	c.fire(p, fail, reasonError)\n",
		"	if p.failures > 5 {\n		p.dueAt = time.Time{}\n	}\n	c.fire(p, fail, reasonError)\n"),
	one("let an update reset the backoff", events,
		"	p.Version = max(p.Version, in.Version)\n",
		"	if p.state == Failed {\n		c.restart(p, reasonRetry)\n		c.schedule(p)\n	}\n	p.Version = max(p.Version, in.Version)\n"),
	one("trust the annotation at start", setup,
		"	p.leads.Saw(report)\n",
		"	if p.Annotated && !p.inspected {\n		report.Parts = [3]backend.Finding{{Condition: backend.Current}, {Condition: backend.Current}, {Condition: backend.Current}}\n	}\n"+
			"	p.leads.Saw(report)\n"),
	one("skip the intent check on retry", events,
		"	p.intend(in)\n",
		"	if p.state != Failed {\n		p.intend(in)\n	}\n"),
	one("prune before sync", "fsm/core.go",
		"		epoch:    now,\n",
		"		epoch:    now,\n		listing:  listing{dueAt: now},\n"),
	one("never prune", "fsm/core_listing.go",
		"		if p == nil {\n			p = c.track(uid)\n",
		"		if p == nil {\n			continue\n		}\n		if p == nil {\n			p = c.track(uid)\n"),
	one("accept an outdated program", "backend/report.go",
		"return r.least() == Current }",
		"return r.least() >= Outdated }"),
	one("detach before upgrading", setup,
		"		return p.firstFaulty().AttachOp()\n",
		"		if part := p.firstFaulty(); p.report.Parts[part].Condition == backend.Outdated {\n			p.report.Parts[part].Condition = backend.Missing\n			return part.DetachOp()\n		}\n		return p.firstFaulty().AttachOp()\n"),
	one("key pods by name", events,
		"	p = c.pods[in.UID]\n",
		"	if holder := c.names[podName{in.Namespace, in.Name}]; holder != nil {\n		in.UID = holder.UID\n	}\n	p = c.pods[in.UID]\n"),
	one("remove the annotation before teardown", teardown,
		"	case !p.mayHaveParts() && !p.claimed():\n",
		"	case !p.owned || p.claimed():\n"),
	one("skip the drift check", schedule,
		"	p.dueAt = c.nextCheck(p.seenAt)\n",
		"	p.dueAt = time.Time{}\n"),
	one("join errors in arrival order", "backend/interfaces.go",
		"{ return strings.Compare(a.Error(), b.Error()) })",
		"{ return 0 })"),

	one("never withdraw a false claim", setup,
		"		p.withdrawAt = earliest(p.withdrawAt, c.now)\n",
		"		p.withdrawAt = time.Time{}\n"),
	one("withdraw at the first failed lookup", setup,
		"p.blindSince.Add(c.fastTime)",
		"p.blindSince"),
	one("write without a last look", write,
		"		c.takeTurn(p, stepInspect)\n		c.beginPass(p)\n",
		"		c.takeTurn(p, stepWrite)\n"),
	one("believe a stale echo", tracked,
		"{ return version != 0 && version < p.Version }",
		"{ return false }"),
	one("assume that a failed write was not applied", write,
		"		p.maybeSet = true\n",
		"		p.maybeSet = false\n"),
	one("repair at full speed", schedule,
		"!p.steadySince.IsZero() && !c.steady(p) {",
		"false {"),
	one("retry a permanent error fast", schedule,
		"	if permanent {\n",
		"	if false {\n"),
	one("ignore retry-after", write,
		"		p.writeAfter = c.now.Add(problem.after)\n",
		"		p.writeAfter = c.now\n"),
	one("tear down a force-deleted pod that still runs", teardown,
		"	case p.ended() && report.Running && !c.uninstalling:\n",
		"	case false:\n"),
	one("act on unknown intent", tracked,
		"{ return p.paused && !p.absent() }",
		"{ return p.paused && p.goal() == goalNone }"),
	{"call again while a call hangs", []edit{
		{schedule, "	return latest(p.dueAt, c.overdueAt(p.calls[laneBackend]))\n", "	return p.dueAt\n"},
		{calls, "stuck != nil {\n", "stuck != nil && !stuck.expired {\n"},
	}},
	one("report a failure every time", "fsm/notice.go",
		"	if n.Kind == \"\" {\n",
		"	if n.Kind = NoticeFailing; n.Kind == \"\" {\n"),

	one("strip a live sandbox for another", "backend/fake/daemon.go",
		"		k.sweep(uid, part, k.exists)\n",
		"		k.sweep(uid, part, func(m *marker) bool { return m.cookie == ns.cookie })\n"),
	one("look after one sandbox only", setup,
		"	if p.leads.VisitNext() {\n",
		"	if !justSeen && p.leads.VisitNext() {\n"),
	one("never ask the markers", setup,
		"{ return p.owned || !c.listing.done }",
		"{ return false }"),
	one("swallow a missing sandbox after an ADD", setup,
		"	case p.miss != nil:\n",
		"	case p.enrolled:\n		p.step, p.dueAt = stepIdle, c.now.Add(c.settings.Retry.Period)\n	case p.miss != nil:\n"),
	one("queue a new pod behind the retries", events,
		"	p.priority = p.firstLane()\n",
		"	p.priority = sched.Retry\n"),
	one("let an update end an ADD's priority", events,
		"	if p.leads.Waiting() {\n",
		"	if why == reasonEnroll || p.enrolled {\n"),
	one("let checks yield to failing pods", lanes,
		"	case checksPress && workers.backgroundFull():\n",
		"	case l.Waiting(Retry):\n		return Retry\n	case checksPress && workers.backgroundFull():\n"),
	one("let checks starve the retries", lanes,
		"l.PassedOver.Retry >= retryPatience:",
		"false:"),
	one("keep a hanging call's worker", "fsm/internal/sched/workers.go",
		"const SlowAfter = 100 * time.Millisecond",
		"const SlowAfter = time.Second"),
	one("hide late checks", calls,
		"		c.counters.lateChecks++\n",
		""),
	one("let writes go before withdrawals", schedule,
		"c.queues[queueWithdraw].Set(&p.place, write)",
		"c.queues[queueWrite].Set(&p.place, write)"),
	one("warn of an ordinary deletion", failure,
		"	if f.notFound() && c.mayBeEnding(p) {\n",
		"	if false {\n"),
	one("call an opt-out a recovery", events,
		"		p.quiet.forgetFailures()",
		"		_ = p.quiet"),
	one("take a conflict for no loss", failure,
		" || errors.Is(f.err, backend.ErrConflict)",
		""),
	one("presume protection without a marker", setup,
		"	return !p.witnessed && (p.owned || !c.listing.tried())\n",
		"	return !p.witnessed\n"),
	one("trust the marker of a dead sandbox", setup,
		"	p.witnessed = p.witnessed || !report.Running\n",
		""),
	one("let an older sandbox stand in", "fsm/internal/podstate/sight.go",
		" || announcedGone && !addedLeft",
		" || announcedGone && addedLeft && false"),
	one("turn pods unready in a failed upgrade", setup,
		"	return !p.witnessed && (p.owned || !c.listing.tried())\n",
		"	return false\n"),
	one("answer an ADD for any sandbox", setup,
		"	p.enforced = true\n",
		"	p.enforced = true\n	for _, at := range p.leads.EndWaits() {\n		c.answer(p, at, nil)\n	}\n"),
	one("take an older sandbox for an ADD's", calls,
		"lead.Waiting && lead.Sandbox.Cookie == 0",
		"false"),
	one("call a pod protected before the inspection", setup,
		"	p.step = stepConfirm\n",
		"	p.step = stepConfirm\n	p.leads.Saw(&backend.Report{Running: true, Parts: [3]backend.Finding{{Condition: backend.Current}, {Condition: backend.Current}, {Condition: backend.Current}}})\n"),
	one("tear down a Failed pod that still runs", teardown,
		"	case p.ended() && report.Running",
		"	case p.absent() && report.Running"),
	one("let a Failed pod keep a false claim", teardown,
		"	if p.broken {\n",
		"	if false {\n"),
	one("let a stranger hold up the uninstall", teardown,
		"!c.uninstalling || p.owned || p.claimed() {",
		"true {"),
	one("keep a deleted pod's name", events,
		"	c.unname(p)\n	absent := p.absent()\n",
		"	absent := p.absent()\n"),
	one("credit a new mirror with the old one's write", calls,
		" && f.mirror == p.MirrorUID {",
		" {"),
}
