package tape

import (
	"cmp"
	"encoding/binary"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// Anonymize returns entries that replay alike, with every UID, namespace, name, plan,
// address, path, interface and program replaced by a numbered one. Of a text, which may name
// anything, only this module's own words stay, and a system error's.
func Anonymize(entries []Entry) []Entry {
	a := anonymizer{}
	out := make([]Entry, len(entries))
	for i, e := range entries {
		out[i] = a.entry(e)
	}
	return out
}

// entry takes a copy, whose slices and pointers it replaces and does not write to.
func (a anonymizer) entry(e Entry) Entry {
	e.Pod = a.pod(e.Pod)
	e.UID = a.uid(e.UID)
	e.Error = a.error(e.Error)
	e.UIDs = slices.Clone(e.UIDs)
	for i := range e.UIDs {
		e.UIDs[i] = a.uid(e.UIDs[i])
	}
	e.Then = slices.Clone(e.Then)
	for i := range e.Then {
		e.Then[i].UID = a.uid(e.Then[i].UID)
		e.Then[i].Error = a.error(e.Then[i].Error)
	}
	e.Facts = slices.Clone(e.Facts)
	for i := range e.Facts {
		e.Facts[i].UID = a.uid(e.Facts[i].UID)
	}
	e.Why = anonymousText(e.Why)
	e.Found = slices.Clone(e.Found)
	for i := range e.Found {
		f := &e.Found[i]
		f.Interface, f.Program, f.Bypassed = a.text("interface-", f.Interface), a.text("program-", f.Program), anonymousText(f.Bypassed)
	}
	if e.State != nil {
		e.State = a.state(*e.State)
	}
	return e
}

func (a anonymizer) state(s PodState) *PodState {
	s.Added = a.pod(s.Added)
	s.Error = a.error(s.Error)
	s.Miss = a.error(s.Miss)
	s.FailedChanges = slices.Clone(s.FailedChanges)
	for i := range s.FailedChanges {
		s.FailedChanges[i].Error = *a.error(&s.FailedChanges[i].Error)
	}
	s.EarlierPlans = slices.Clone(s.EarlierPlans)
	for i := range s.EarlierPlans {
		s.EarlierPlans[i] = a.text("plan-", s.EarlierPlans[i])
	}
	s.Leads = slices.Clone(s.Leads)
	for i := range s.Leads {
		s.Leads[i].IPs = a.ips(s.Leads[i].IPs)
		s.Leads[i].Path = a.text("/netns/", s.Leads[i].Path)
	}
	return &s
}

func (a anonymizer) uid(uid string) string { return a.text("uid-", uid) }

// anonymizer numbers the values of each kind in the order of their appearance.
type anonymizer map[string]map[string]uint32

func (a anonymizer) number(kind, value string) uint32 {
	if a[kind] == nil {
		a[kind] = map[string]uint32{}
	}
	if a[kind][value] == 0 {
		a[kind][value] = uint32(len(a[kind]) + 1)
	}
	return a[kind][value]
}

func (a anonymizer) text(prefix, value string) string {
	if value == "" {
		return ""
	}
	return prefix + strconv.FormatUint(uint64(a.number(prefix, value)), 10)
}

func (a anonymizer) pod(p *Pod) *Pod {
	if p == nil {
		return nil
	}
	out := *p
	out.UID, out.MirrorUID = a.text("uid-", p.UID), a.text("mirror-", p.MirrorUID)
	out.Namespace, out.Name, out.NetnsPath = a.text("ns-", p.Namespace), a.text("pod-", p.Name), a.text("/netns/", p.NetnsPath)
	out.IPs = a.ips(p.IPs)
	out.Plan = a.text("plan-", p.Plan)
	return &out
}

func (a anonymizer) ips(ips []netip.Addr) (numbered []netip.Addr) {
	for _, ip := range ips {
		documentation := [16]byte{0x20, 0x01, 0x0d, 0xb8}
		binary.BigEndian.PutUint32(documentation[12:], a.number("ip", ip.String()))
		numbered = append(numbered, netip.AddrFrom16(documentation))
	}
	return numbered
}

func (a anonymizer) error(e *Error) *Error {
	if e == nil {
		return nil
	}
	out := *e
	out.Text = ownWords(e.Text, e.Errno)
	if out.Text == e.Text {
		return &out
	}
	// The number keeps two errors apart that differ only in what is left out.
	number := a.text("error ", "text "+e.Text)
	details := slices.Clone(e.Is)
	if e.Errno != "" {
		details = append(details, e.Errno)
	}
	switch {
	case out.Text != "":
		out.Text += " (" + number + ")"
	case len(details) > 0:
		out.Text = number + ": " + strings.Join(details, ", ")
	default:
		out.Text = number
	}
	return &out
}

func anonymousText(text string) string {
	if text == "" {
		return ""
	}
	return cmp.Or(ownWords(text, ""), "…")
}
