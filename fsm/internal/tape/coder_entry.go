package tape

// This file names each field of an entry for the coder. A field that is missing here is lost
// in the ring, and TestEveryFieldSurvivesPacking says so.

// An entry begins with these bits. Most are the start or the result of a call, about one pod,
// and have few other fields.
const (
	isNext = iota
	isResult
	sameSubject // as the last entry
	hasUID      // and it is the subject
	hasFact     // one, of the subject
	enforced    // by that
	annotated
	hasThen
	hasReport
	hasNumbers
	hasDraws
	hasPod
	hasRest
)

// outline returns an entry's first bits, and the UID that it repeats most.
func outline(e *Entry) (has uint64, subject string) {
	subject = e.UID
	if len(e.Facts) == 1 {
		facts := &e.Facts[0]
		subject = facts.UID
		has = 1<<hasFact | bit(facts.Enforced, enforced) | bit(facts.Annotated, annotated)
	}
	ownUID := e.UID == subject
	rest := e.Error != nil || e.Aborted || e.Part != "" || e.Why != "" || e.Took != 0 || len(e.UIDs)+len(e.Found) > 0 ||
		len(e.Facts) > 1 || !ownUID && e.UID != ""
	has |= bit(e.Do == Next, isNext) | bit(e.Do == Result, isResult) | bit(ownUID, hasUID) |
		bit(len(e.Then) > 0, hasThen) | bit(e.Report != nil, hasReport) | bit(e.Cookie|e.Version|e.Seen != 0, hasNumbers) |
		bit(len(e.Draws) > 0, hasDraws) | bit(e.Pod != nil || e.State != nil, hasPod) | bit(rest, hasRest)
	return has, subject
}

// fill is the inverse of outline.
func fill(e *Entry, has uint64, subject string) {
	switch {
	case has&(1<<isNext) != 0:
		e.Do = Next
	case has&(1<<isResult) != 0:
		e.Do = Result
	}
	if has&(1<<hasUID) != 0 {
		e.UID = subject
	}
	if has&(1<<hasFact) != 0 {
		e.Facts = []Facts{{UID: subject, Enforced: has&(1<<enforced) != 0, Annotated: has&(1<<annotated) != 0}}
	}
}

// putOutline takes the place of the subject.
func (c *coder) putOutline(has uint64, subject uint32) {
	c.put(has | bit(subject == c.subject, sameSubject))
	if subject != c.subject {
		c.put(uint64(subject))
		c.subject = subject
	}
}

// unpack reads an outline, and what follows it.
func (c *coder) unpack(e *Entry) {
	has := c.take()
	if has&(1<<sameSubject) == 0 {
		c.subject = uint32(c.take())
	}
	fill(e, has, c.textAt(c.subject))
	c.entry(e, has)
}

// entry codes what follows the outline, of any entry but a start.
func (c *coder) entry(e *Entry, has uint64) {
	if has&(1<<isNext|1<<isResult) == 0 {
		text(c, &e.Do)
	}
	near(c, &e.At, c.at)
	near(c, &e.Call, c.call)
	c.at, c.call = e.At, e.Call
	c.op(&e.Op)
	if has&(1<<hasThen) != 0 {
		for i := range list(c, &e.Then) {
			c.transition(&e.Then[i], c.textAt(c.subject))
		}
	}
	if has&(1<<hasReport) != 0 {
		c.report(&e.Report)
	}
	if has&(1<<hasNumbers) != 0 {
		number(c, &e.Cookie)
		number(c, &e.Version)
		number(c, &e.Seen)
	}
	if has&(1<<hasDraws) != 0 {
		for i := range list(c, &e.Draws) {
			c.float(&e.Draws[i])
		}
	}
	if has&(1<<hasPod) != 0 {
		c.pod(&e.Pod)
		c.state(&e.State)
	}
	if has&(1<<hasRest) != 0 {
		c.rest(e)
	}
}

func (c *coder) rest(e *Entry) {
	text(c, &e.UID)
	for i := range list(c, &e.Facts) {
		text(c, &e.Facts[i].UID)
		c.flags(&e.Facts[i].Enforced, &e.Facts[i].Annotated)
	}
	c.optionalError(&e.Error)
	c.flags(&e.Aborted)
	text(c, &e.Part)
	text(c, &e.Why)
	number(c, &e.Took)
	c.textList(&e.UIDs)
	for i := range list(c, &e.Found) {
		f := &e.Found[i]
		text(c, &f.Interface)
		text(c, &f.Point)
		text(c, &f.Program)
		number(c, &f.ID)
		number(c, &f.Want)
		text(c, &f.Bypassed)
	}
}

func (c *coder) transition(t *Transition, subject string) {
	number(c, &t.From)
	number(c, &t.To)
	text(c, &t.Reason)
	unusual := bit(t.UID != subject || t.Wait != nil || t.Op != "" || t.Error != nil, 0)
	number(c, &unusual)
	if unusual == 0 {
		t.UID = subject
		return
	}
	text(c, &t.UID)
	if optional(c, &t.Wait) {
		number(c, t.Wait)
	}
	text(c, &t.Op)
	c.optionalError(&t.Error)
}

func (c *coder) optionalError(e **Error) {
	if optional(c, e) {
		c.error(*e)
	}
}

func (c *coder) error(e *Error) {
	text(c, &e.Text)
	text(c, &e.Class)
	number(c, &e.After)
	c.textList(&e.Is)
	text(c, &e.Errno)
}

func (c *coder) pod(pod **Pod) {
	if !optional(c, pod) {
		return
	}
	p := *pod
	c.uid(&p.UID)
	text(c, &p.MirrorUID)
	text(c, &p.Namespace)
	text(c, &p.Name)
	c.ips(&p.IPs)
	text(c, &p.NetnsPath)
	number(c, &p.Intent)
	text(c, &p.Plan)
	c.flags(&p.Finished, &p.Terminating, &p.RuntimeOnly, &p.Annotated)
	number(c, &p.Version)
}

func (c *coder) report(report **Report) {
	if !optional(c, report) {
		return
	}
	r := *report
	hasLists := len(r.Others)+len(r.Parts) > 0
	c.flags(&r.Running, &r.Control.Owned, &r.XDP.Owned, &r.TC.Owned, &hasLists)
	number(c, &r.Control.Condition)
	number(c, &r.XDP.Condition)
	number(c, &r.TC.Condition)
	if !hasLists {
		return
	}
	c.numberList(&r.Others)
	for i := range list(c, &r.Parts) {
		part := &r.Parts[i]
		text(c, &part.Name)
		number(c, &part.Is.Condition)
		c.flags(&part.Is.Owned, &part.Surplus, &part.Step)
		c.textList(&part.After)
		number(c, &part.Every)
	}
}

func (c *coder) state(state **PodState) {
	if !optional(c, state) {
		return
	}
	s := *state
	number(c, &s.State)
	number(c, &s.Step)
	number(c, &s.Priority)
	number(c, &s.Flags)
	number(c, &s.Times.set)
	for i := range s.Times.at {
		if s.Times.set&(1<<i) != 0 {
			near(c, &s.Times.at[i], c.at)
		}
	}
	c.pod(&s.Added)
	for i := range list(c, &s.Leads) {
		c.lead(&s.Leads[i])
	}
	number(c, &s.Cookie)
	c.report(&s.Report)
	inTrouble := s.Miss != nil || s.MissOp != "" || s.Failures != 0 || s.Op != "" || s.Error != nil
	busy := len(s.Calls)+len(s.Changed)+len(s.FailedChanges)+len(s.FailingParts)+len(s.LostParts)+len(s.EarlierPlans) > 0
	c.flags(&s.Queued, &inTrouble, &busy)
	if inTrouble {
		c.optionalError(&s.Miss)
		text(c, &s.MissOp)
		number(c, &s.Failures)
		text(c, &s.Op)
		c.optionalError(&s.Error)
	}
	if busy {
		c.work(s)
	}
}

func (c *coder) lead(l *lead) {
	c.ips(&l.IPs)
	text(c, &l.Path)
	c.flags(&l.Reported, &l.Added, &l.Waiting, &l.Announced, &l.Yielded)
	number(c, &l.Cookie)
	number(c, &l.Misses)
	number(c, &l.Sight)
	number(c, &l.Progress)
}

func (c *coder) work(s *PodState) {
	for i := range list(c, &s.Calls) {
		call := &s.Calls[i]
		number(c, &call.ID)
		text(c, &call.Op)
		near(c, &call.Started, c.at)
		number(c, &call.Version)
		c.flags(&call.Expired, &call.Undone, &call.OldMirror, &call.Check, &call.Background)
	}
	c.textList(&s.Changed)
	for i := range list(c, &s.FailedChanges) {
		text(c, &s.FailedChanges[i].Op)
		c.error(&s.FailedChanges[i].Error)
	}
	c.textList(&s.FailingParts)
	for i := range list(c, &s.LostParts) {
		text(c, &s.LostParts[i].Name)
		c.numberList(&s.LostParts[i].Redone)
	}
	c.textList(&s.EarlierPlans)
}
