package tape

import "github.com/podenroll/podenroll/backend"

// Routine is the short form of most entries: the start of a call about one pod, or its success,
// that has caused no transition and drawn no number. It is far quicker to pack.
type Routine struct {
	// IsResult chooses between [Next] and [Result].
	IsResult bool
	At       Offset
	Call     uint64
	Op       backend.Op
	// Facts are those of the call's pod, whose Bookmark it has.
	Facts    Facts
	Bookmark *Bookmark

	Report                *Report
	Cookie, Version, Seen uint64
}

// AppendRoutine is [Ring.Append] for the entry that routine stands for.
func (r *Ring) AppendRoutine(routine *Routine) {
	r.inputs.addRoutine(routine)
	r.appended(1)
}

// addRoutine packs what add would.
func (p *packer) addRoutine(r *Routine) {
	c := p.begin()
	has := uint64(1<<isNext | 1<<hasUID)
	if r.IsResult {
		has = 1 << isResult
	}
	has |= 1<<hasFact | bit(r.Facts.Enforced, enforced) | bit(r.Facts.Annotated, annotated) |
		bit(r.Report != nil, hasReport) | bit(r.Cookie|r.Version|r.Seen != 0, hasNumbers)
	c.putOutline(has, p.placeOf(r.Facts.UID, r.Bookmark))
	c.putDifference(int64(r.At - c.at))
	c.putDifference(int64(r.Call - c.call))
	c.at, c.call = r.At, r.Call
	c.op(&r.Op)
	if r.Report != nil {
		c.report(&r.Report)
	}
	if has&(1<<hasNumbers) != 0 {
		c.put(r.Cookie)
		c.put(r.Version)
		c.put(r.Seen)
	}
	p.end()
}
