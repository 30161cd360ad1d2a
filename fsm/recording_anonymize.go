package fsm

import (
	"encoding/binary"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"k8s.io/utils/ptr"
)

// Anonymized returns a recording that replays alike, with every UID, namespace,
// name, address and path replaced by a numbered one. An error's text may name
// anything, so it is replaced too; its class and its system error stay.
func (r Recording) Anonymized() Recording {
	a := anonymizer{}
	entries := slices.Clone(r.entries)
	for i := range entries {
		e := &entries[i]
		e.Pod, e.UID, e.Error = a.pod(e.Pod), a.text("uid-", e.UID), a.error(e.Error)
		e.UIDs, e.Then = slices.Clone(e.UIDs), slices.Clone(e.Then)
		for j := range e.UIDs {
			e.UIDs[j] = a.text("uid-", e.UIDs[j])
		}
		for j := range e.Then {
			e.Then[j].UID = a.text("uid-", e.Then[j].UID)
			e.Then[j].Error = a.error(e.Then[j].Error)
		}
		e.Facts = slices.Clone(e.Facts)
		for j := range e.Facts {
			e.Facts[j].UID = a.text("uid-", e.Facts[j].UID)
		}
		if e.State != nil {
			e.State = ptr.To(*e.State)
			e.State.Added, e.State.Error = a.pod(e.State.Added), a.error(e.State.Error)
			e.State.Miss = a.error(e.State.Miss)
			e.State.Leads = slices.Clone(e.State.Leads)
			for j := range e.State.Leads {
				lead := &e.State.Leads[j]
				lead.IPs, lead.Path = a.ips(lead.IPs), a.text("/netns/", lead.Path)
			}
		}
	}
	return Recording{entries}
}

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

func (a anonymizer) pod(p *storedPod) *storedPod {
	if p == nil {
		return nil
	}
	out := *p
	out.UID, out.MirrorUID = a.text("uid-", p.UID), a.text("mirror-", p.MirrorUID)
	out.Namespace, out.Name, out.NetnsPath = a.text("ns-", p.Namespace), a.text("pod-", p.Name), a.text("/netns/", p.NetnsPath)
	out.IPs = a.ips(p.IPs)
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

func (a anonymizer) error(e *storedError) *storedError {
	if e == nil {
		return nil
	}
	out := *e
	details := slices.Clone(e.Is)
	if e.Errno != "" {
		details = append(details, e.Errno)
	}
	if out.Text = a.text("error ", "text "+e.Text); len(details) > 0 {
		out.Text += ": " + strings.Join(details, ", ")
	}
	return &out
}
