package pins

import (
	"strings"
	"testing"

	"github.com/podenroll/podenroll/backend/kernel/internal/point"
)

// Released daemons read and write these names, so they are spelled out.
func TestNames(t *testing.T) {
	for name, uid := range map[string]string{
		"09azAZ-@7":                  "09azAZ-",
		"%2F%3A%40%5B%60%7B%2E%25@7": "/:@[`{.%",
		"%C3%A9@7":                   "é",
	} {
		if got := markerName(uid, 7); got != name {
			t.Errorf("%q is named %q, want %q", uid, got, name)
		}
		if got, cookie, ok := parseMarkerName(name); got != uid || cookie != 7 || !ok {
			t.Errorf("%q is read as %q, %d, %t", name, got, cookie, ok)
		}
	}
	for name, entry := range map[string]Entry{
		"xdp-2":                    {Point: point.XDP, Index: 2},
		"peer-tc-ingress-10":       {Point: point.PeerIngress, Index: 10},
		"peer-tc-egress-2-netlink": {Point: point.PeerEgress, Index: 2, Netlink: true},
		"tc-ingress-2":             {Point: point.PodIngress, Index: 2},
		"tc-egress-2147483647":     {Point: point.PodEgress, Index: 2147483647},
	} {
		if got, ok := parseEntry(name); got != entry || !ok || entry.name() != name {
			t.Errorf("%q is read as %+v, %t, and %+v is named %q", name, got, ok, entry, entry.name())
		}
	}
	want := Identity{Hash: 0xaf63dc4c8601ec8c, FilterName: "podenroll-af63dc4c8601ec8c", FilterHandle: 0x1ec8c} // FNV-1a's test vector
	if got := IdentityOf("a"); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestOtherNamesAreNotOurs(t *testing.T) {
	for _, name := range []string{"", "a", "a@", "@7", "a@0", "a@07", "a_b@7", "%61@7", "%2f@7", "a@7@7"} {
		if _, _, ok := parseMarkerName(name); ok {
			t.Errorf("%q counts as a marker", name)
		}
	}
	for _, name := range []string{"", "netns", "control", "xdp", "xdp-", "xdp2", "xdp-02", "xdp-+2", "xdp-2-other", "xdp-netlink", "tc-2"} {
		if _, ok := parseEntry(name); ok {
			t.Errorf("%q counts as an entry", name)
		}
	}
}

func TestUIDMustFitAFileName(t *testing.T) {
	for uid, fits := range map[string]bool{
		"":                       false,
		strings.Repeat("a", 234): true,
		strings.Repeat("a", 235): false,
		strings.Repeat(".", 78):  true,
		strings.Repeat(".", 79):  false,
	} {
		if err := CheckUID(uid); (err == nil) != fits {
			t.Errorf("%d bytes of %.1q give %v", len(uid), uid, err)
		}
	}
}
