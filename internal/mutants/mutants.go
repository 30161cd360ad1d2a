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
	one("give up after five retries", "fsm/core_failure.go",
		"	c.fire(p, fail, reasonError)\n",
		"	if p.failures > 5 {\n		p.dueAt = time.Time{}\n	}\n	c.fire(p, fail, reasonError)\n"),
	one("let an update reset the backoff", events,
		"	p.Version = max(p.Version, in.Version)\n",
		"	if p.state == Failed {\n		c.restart(p, reasonRetry)\n		c.schedule(p)\n	}\n	p.Version = max(p.Version, in.Version)\n"),
	one("trust the annotation at start", setup,
		"	p.report, p.inspected, p.lost, p.blindSince = report, true, false, time.Time{}\n",
		"	if p.Annotated && !p.inspected {\n		report.Parts = [3]backend.Finding{{Condition: backend.Current}, {Condition: backend.Current}, {Condition: backend.Current}}\n	}\n"+
			"	p.report, p.inspected, p.lost, p.blindSince = report, true, false, time.Time{}\n"),
	one("skip the intent check on retry", events,
		"	p.intend(in)\n",
		"	if p.state != Failed {\n		p.intend(in)\n	}\n"),
	one("prune before sync", "fsm/core.go",
		"		epoch:    now,\n",
		"		epoch:    now,\n		listing:  listing{dueAt: now},\n"),
	one("never prune", teardown,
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
		"	case !p.owned && !p.claimed():\n",
		"	case !p.owned || p.claimed():\n"),
	one("skip the drift check", setup,
		"	p.dueAt, p.steadySince, p.awaited = c.nextCheck(c.now), c.now, false\n",
		"	p.dueAt, p.steadySince, p.awaited = time.Time{}, c.now, false\n"),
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
		"c.takeTurn(p, stepLastLook)",
		"c.takeTurn(p, stepWrite)"),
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
		"	case p.absent() && report.Running && !c.uninstalling:\n",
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
}
