package pins

import (
	"errors"
	"fmt"
	"hash/fnv"
	"net/url"
	"strconv"
	"strings"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel/internal/point"
)

const (
	layoutVersion = "1"

	versionName   = "version"
	mapsName      = "maps"
	programsName  = "programs"
	podsName      = "pods"
	netnsName     = "netns"
	newNetnsName  = "netns-new"
	controlName   = "control"
	netlinkSuffix = "-netlink"

	notesName = "notes"
	// passingName is that of a file which is about to be renamed. No part can have it.
	passingName = "@new"

	// These are where v0.1.0 passes over them, and removes them in an uninstall.
	tailCallsName = programsName + "/tailcalls"
	newLinkPrefix = programsName + "/new-link@"
	partsName     = programsName + "/parts"
	cgroupsName   = programsName + "/cgroups"

	// maxEscapedUID leaves room in a file name for "@" and any cookie.
	maxEscapedUID = 255 - len("@18446744073709551615")
)

// Identity tells one pin folder's work from another's, where no pin can: on
// programs and filters. It is part of the layout.
type Identity struct {
	// Hash is that of the folder's path.
	Hash uint64
	// FilterName and FilterHandle are those of the daemon's cls_bpf filters.
	FilterName   string
	FilterHandle uint32
}

// IdentityOf returns the identity of the folder at root.
func IdentityOf(root string) Identity {
	hasher := fnv.New64a()
	_, _ = hasher.Write([]byte(root))
	hash := hasher.Sum64()
	return Identity{
		Hash:         hash,
		FilterName:   fmt.Sprintf("podenroll-%016x", hash),
		FilterHandle: 0x10000 | uint32(hash&0xffff),
	}
}

// CheckUID fails if uid cannot name a marker.
func CheckUID(uid string) error {
	if uid == "" {
		return errors.New("the pod's UID is empty")
	}
	if len(uid)*len("%XX") <= maxEscapedUID {
		return nil // it fits, however much of it is escaped
	}
	if len(escapeUID(uid)) > maxEscapedUID {
		return fmt.Errorf("the pod's UID is too long for a file name: %d bytes", len(uid))
	}
	return nil
}

// escapeUID returns a file name for uid, with neither a slash nor a dot.
func escapeUID(uid string) string {
	var name strings.Builder
	name.Grow(len(uid))
	for _, c := range []byte(uid) {
		if c == '-' || '0' <= c && c <= '9' || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' {
			name.WriteByte(c)
		} else {
			fmt.Fprintf(&name, "%%%02X", c)
		}
	}
	return name.String()
}

// parseUID accepts only what escapeUID makes.
func parseUID(name string) (uid string, ok bool) {
	uid, _ = url.PathUnescape(name)
	return uid, uid != "" && name == escapeUID(uid)
}

func markerName(uid string, cookie uint64) string {
	return escapeUID(uid) + "@" + strconv.FormatUint(cookie, 10)
}

// parseMarkerName accepts only what markerName makes.
func parseMarkerName(name string) (uid string, cookie uint64, ok bool) {
	escaped, number, _ := strings.Cut(name, "@")
	uid, _ = url.PathUnescape(escaped)
	cookie, _ = strconv.ParseUint(number, 10, 64)
	return uid, cookie, uid != "" && cookie != 0 && name == markerName(uid, cookie)
}

// Entry is a marker's note of one attachment.
type Entry struct {
	// Part is the name of a named part, or empty for a built-in one.
	Part  string
	Point point.Point
	// Index is that of the interface inside the pod, also for a point on its peer.
	Index int
	// Netlink tells that the entry is the record of an attachment made by netlink, or of
	// one on the cgroup. Otherwise it is a pinned link.
	Netlink bool
}

// CgroupRecord returns the entry which says that a part's cgroup link serves the sandbox.
func CgroupRecord(part string) Entry { return Entry{Part: part, Point: point.Cgroup, Netlink: true} }

// Of reports whether the entry is on an interface, and is of the given kind and named part.
func (e Entry) Of(kind backend.Part, part string) bool {
	return e.Part == part && e.Point.Part() == kind
}

func (e Entry) name() string {
	name := e.Point.String()
	if e.Part != "" {
		name = e.Part + "@" + name
	}
	if e.Point == point.Cgroup {
		return name
	}
	name += "-" + strconv.Itoa(e.Index)
	if e.Netlink {
		name += netlinkSuffix
	}
	return name
}

// parseEntry accepts only what Entry.name makes.
func parseEntry(name string) (Entry, bool) {
	part, rest, named := strings.Cut(name, "@")
	if !named {
		return parseBuiltInEntry(name)
	}
	e, ok := CgroupRecord(part), true
	if rest != point.Cgroup.String() {
		e, ok = parseBuiltInEntry(rest)
		e.Part = part
	}
	return e, ok && part != "" && e.Point != point.XDP
}

func parseBuiltInEntry(name string) (Entry, bool) {
	name, isRecord := strings.CutSuffix(name, netlinkSuffix)
	for _, p := range point.All {
		number, ok := strings.CutPrefix(name, p.String()+"-")
		if !ok {
			continue
		}
		index, err := strconv.Atoi(number)
		return Entry{Point: p, Index: index, Netlink: isRecord}, err == nil && strconv.Itoa(index) == number
	}
	return Entry{}, false
}

// HookID names a hook among all on the node.
type HookID struct {
	// Cookie is the sandbox's.
	Cookie uint64
	// Part, Point and Index are as in an Entry.
	Part  string
	Point point.Point
	Index int
}

func (h HookID) name() string {
	return Entry{Part: h.Part, Point: h.Point, Index: h.Index}.name() + "@" + strconv.FormatUint(h.Cookie, 10)
}

// parseHookID accepts only what HookID.name makes.
func parseHookID(name string) (HookID, bool) {
	last := strings.LastIndexByte(name, '@')
	entryName, number := name[:max(last, 0)], name[last+1:]
	entry, _ := parseEntry(entryName)
	cookie, _ := strconv.ParseUint(number, 10, 64)
	hook := HookID{Cookie: cookie, Part: entry.Part, Point: entry.Point, Index: entry.Index}
	return hook, hook.name() == name
}
