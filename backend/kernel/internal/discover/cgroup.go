package discover

import (
	"bytes"
	"slices"
	"strings"
)

// podsInCgroups returns the pod UIDs in the text of a /proc/PID/cgroup file,
// outermost first. There are several when a cluster runs inside a pod.
//
// Only the pod's own path element is read, since what surrounds it differs
// between runtimes and is cut off inside a cgroup namespace. The cgroupfs driver
// spells it "pod<UID>". The systemd driver spells it "<parents>-pod<UID>.slice"
// with underscores for dashes, and a runtime may append ":<name>:<ID>".
func podsInCgroups(text []byte) []string {
	var uids []string
	for line := range bytes.Lines(text) {
		_, path, _ := bytes.Cut(bytes.TrimSpace(line), []byte("/"))
		for element := range bytes.SplitSeq(path, []byte("/")) {
			if uid := podInElement(element); uid != "" && !slices.Contains(uids, uid) {
				uids = append(uids, uid)
			}
		}
	}
	return uids
}

func podInElement(element []byte) string {
	element, _, _ = bytes.Cut(element, []byte(":"))
	if unit, ok := bytes.CutSuffix(element, []byte(".slice")); ok {
		element = unit[bytes.LastIndexByte(unit, '-')+1:]
	}
	rest, ok := bytes.CutPrefix(element, []byte("pod"))
	if !ok {
		return ""
	}
	if uid := strings.ReplaceAll(string(rest), "_", "-"); isPodUID(uid) {
		return uid
	}
	return ""
}

// isPodUID reports whether s is a UUID, or the 32 hex digits of a static pod.
func isPodUID(s string) bool {
	if len(s) != 32 && len(s) != 36 {
		return false
	}
	for i, c := range []byte(s) {
		if len(s) == 36 && (i == 8 || i == 13 || i == 18 || i == 23) {
			if c != '-' {
				return false
			}
		} else if strings.IndexByte("0123456789abcdefABCDEF", c) < 0 {
			return false
		}
	}
	return true
}
