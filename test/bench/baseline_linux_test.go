package bench

import (
	"errors"
	"fmt"
	"net"
	"os"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"
)

// baseline works as the daemons that this library replaces do: one pod at a time,
// a scan of /proc for each that stops at the match, XDP by netlink and cls_bpf,
// both replaced without a look at what is there.
func baseline(b *testing.B, n *node) (stop func()) {
	for _, pod := range n.pods {
		path, err := scanFor(pod.UID)
		check(b, err)
		var peers []int
		check(b, inNamespace(path, func() error {
			return visitPod(n, func(device netlink.Link) error {
				peers = append(peers, device.Attrs().ParentIndex)
				return netlink.LinkSetXdpFd(device, n.programs.XDP.FD())
			})
		}))
		for _, peer := range peers {
			check(b, replaceFilter(peer, n.programs.TC.FD()))
		}
	}
	return func() {}
}

var podInCgroup = regexp.MustCompile(`pod([0-9a-f]{8}[-_][0-9a-f_-]{27})`)

// scanFor reads the cgroups of one process of each network namespace, until it
// finds the pod's.
func scanFor(uid string) (string, error) {
	entries, err := os.ReadDir("/proc")
	seen := map[uint64]bool{}
	for _, entry := range entries {
		if _, err := strconv.Atoi(entry.Name()); err != nil {
			continue
		}
		path := "/proc/" + entry.Name() + "/ns/net"
		var stat unix.Stat_t
		if unix.Stat(path, &stat) != nil || seen[stat.Ino] {
			continue
		}
		seen[stat.Ino] = true
		cgroups, _ := os.ReadFile("/proc/" + entry.Name() + "/cgroup") // the process may have ended
		if match := podInCgroup.FindSubmatch(cgroups); match != nil && strings.ReplaceAll(string(match[1]), "_", "-") == uid {
			return path, nil
		}
	}
	return "", errors.Join(err, fmt.Errorf("no process of pod %s", uid))
}

func inNamespace(path string, fn func() error) error {
	runtime.LockOSThread()
	home, err := netns.Get()
	if err != nil {
		return err
	}
	defer home.Close()
	target, err := netns.GetFromPath(path)
	if err != nil {
		return err
	}
	defer target.Close()
	if err := netns.Set(target); err != nil {
		return err
	}
	err = fn()
	if err := netns.Set(home); err != nil {
		return err // the thread stays locked, and ends with its goroutine
	}
	runtime.UnlockOSThread()
	return err
}

// visitPod sets the control state of the pod that the thread is in, and calls fn
// for each of its interfaces that is up and not loopback.
func visitPod(n *node, fn func(netlink.Link) error) error {
	socket, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	cookie, err := unix.GetsockoptUint64(socket, unix.SOL_SOCKET, unix.SO_NETNS_COOKIE)
	if err != nil {
		return err
	}
	if err := n.control.Put(cookie, make([]byte, n.control.ValueSize())); err != nil {
		return err
	}
	devices, err := netlink.LinkList()
	for _, device := range devices {
		if flags := device.Attrs().Flags; flags&net.FlagUp != 0 && flags&net.FlagLoopback == 0 {
			err = errors.Join(err, fn(device))
		}
	}
	return err
}

func replaceFilter(index, program int) error {
	err := netlink.QdiscAdd(&netlink.Clsact{QdiscAttrs: netlink.QdiscAttrs{
		LinkIndex: index, Handle: netlink.MakeHandle(0xffff, 0), Parent: netlink.HANDLE_CLSACT,
	}})
	if err != nil && !errors.Is(err, unix.EEXIST) {
		return err
	}
	return netlink.FilterReplace(&netlink.BpfFilter{
		FilterAttrs: netlink.FilterAttrs{LinkIndex: index, Parent: netlink.HANDLE_MIN_INGRESS, Handle: 1, Priority: 1, Protocol: unix.ETH_P_ALL},
		Fd:          program, Name: "baseline", DirectAction: true,
	})
}
