package kernel

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/podenroll/podenroll/backend"
)

// The pin layout, which docs/kernel.md describes. A bpffs has no regular files,
// so what is not a pin is a folder or a symbolic link.
//
//	version -> 1
//	programs/ID
//	pods/UID@COOKIE/netns -> PATH
//	pods/UID@COOKIE/control
//	pods/UID@COOKIE/POINT-IFINDEX
//	pods/UID@COOKIE/POINT-IFINDEX-netlink
const (
	layoutVersion = "1"

	versionName   = "version"
	programsName  = "programs"
	podsName      = "pods"
	netnsName     = "netns"
	newNetnsName  = "netns-new"
	controlName   = "control"
	netlinkSuffix = "-netlink"

	// maxEscapedUID leaves room in a file name for "@" and any cookie.
	maxEscapedUID = unix.NAME_MAX - 21
)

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

func checkUID(uid string) error {
	if uid == "" {
		return errors.New("the pod's UID is empty")
	}
	if 3*len(uid) > maxEscapedUID && len(escapeUID(uid)) > maxEscapedUID {
		return fmt.Errorf("the pod's UID is too long for a file name: %d bytes", len(uid))
	}
	return nil
}

func markerName(uid string, cookie uint64) string {
	return escapeUID(uid) + "@" + strconv.FormatUint(cookie, 10)
}

func parseMarkerName(name string) (uid string, cookie uint64, ok bool) {
	escaped, number, _ := strings.Cut(name, "@")
	uid, _ = url.PathUnescape(escaped)
	cookie, _ = strconv.ParseUint(number, 10, 64)
	return uid, cookie, uid != "" && cookie != 0 && name == markerName(uid, cookie)
}

// entry is a marker's note of one attachment: a pinned link, or the record of
// one made by netlink. The index is that of the interface inside the pod.
type entry struct {
	point   point
	index   int
	netlink bool
}

func (e entry) part() backend.Part { return points[e.point].part }

func (e entry) name() string {
	name := points[e.point].name + "-" + strconv.Itoa(e.index)
	if e.netlink {
		name += netlinkSuffix
	}
	return name
}

func parseEntry(name string) (entry, bool) {
	name, netlink := strings.CutSuffix(name, netlinkSuffix)
	for p := range numPoints {
		if rest, ok := strings.CutPrefix(name, points[p].name); ok && strings.HasPrefix(rest, "-") {
			index, err := strconv.Atoi(rest[1:])
			return entry{p, index, netlink}, err == nil && strconv.Itoa(index) == rest[1:]
		}
	}
	return entry{}, false
}

var errDotInName = errors.New("a bpffs allows no dot in a name")

// checkBPFFS fails unless path is on a bpffs, or would be if it were made. It
// returns as much of path as exists.
func checkBPFFS(path string) (existing string, err error) {
	var fs unix.Statfs_t
	existing = path
	err = unix.Statfs(existing, &fs)
	for errors.Is(err, unix.ENOENT) && existing != filepath.Dir(existing) {
		existing = filepath.Dir(existing)
		err = unix.Statfs(existing, &fs)
	}
	onBPFFS := err == nil && uint32(fs.Type) == unix.BPF_FS_MAGIC
	switch {
	case err == nil && !onBPFFS:
		err = errors.New("it is not on a bpffs")
	case strings.Contains(path[len(existing):], ".") && onBPFFS,
		errors.Is(err, unix.EPERM) && strings.Contains(existing, "."): // even a lookup is refused
		err = errDotInName
	}
	return existing, err
}

// checkVersion fails if the pin folder has another layout than ours.
func checkVersion(root string) error {
	version, err := os.Readlink(filepath.Join(root, versionName))
	switch {
	case errors.Is(err, unix.EINVAL):
		return fmt.Errorf("%w: %q is not a symbolic link", ErrLayout, versionName)
	case err == nil && version != layoutVersion:
		return fmt.Errorf("%w: version %q, and this build knows version %s", ErrLayout, version, layoutVersion)
	case errors.Is(err, unix.ENOENT):
		return nil
	}
	return err
}

// makeRecord makes an empty folder, unless the name exists.
func makeRecord(path string) error {
	if err := os.Mkdir(path, 0o700); !errors.Is(err, unix.EEXIST) {
		return err
	}
	return nil
}

// remove removes a pin, link or empty folder, if it exists.
func remove(path string) error {
	if err := os.Remove(path); !errors.Is(err, unix.ENOENT) {
		return err
	}
	return nil
}
