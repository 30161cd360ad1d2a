package bench

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"sync"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"github.com/vishvananda/netlink"
)

// floor is the least that makes the same attachments as podenroll: one scan, and
// on each core a bare loop of a map entry and two pinned links. It checks no
// address, leaves no marker, believes its pins and verifies nothing.
func floor(b *testing.B, n *node) (stop func()) {
	paths := map[string]string{}
	check(b, scan(func(uid, path string) bool {
		paths[uid] = path
		return true
	}))
	check(b, os.MkdirAll(n.pinPath(), 0o700))
	var loops sync.WaitGroup
	errs := make([]error, runtime.GOMAXPROCS(0))
	for core := range errs {
		loops.Go(func() {
			for i := core; i < len(n.pods); i += len(errs) {
				errs[core] = errors.Join(errs[core], n.attachBare(n.pods[i].UID, paths[n.pods[i].UID]))
			}
		})
	}
	loops.Wait()
	check(b, errors.Join(errs...))
	return func() {}
}

func (n *node) attachBare(uid, path string) error {
	pin := func(kind string, index int) string { return fmt.Sprintf("%s/%s-%s-%d", n.pinPath(), uid, kind, index) }
	var peers []int
	err := inNamespace(path, func() error {
		return visitPod(n, func(device netlink.Link) error {
			index := device.Attrs().Index
			peers = append(peers, device.Attrs().ParentIndex)
			return ensureLink(pin("xdp", index), n.programs.XDP, n.programs.XDPID, func() (link.Link, error) {
				return link.AttachXDP(link.XDPOptions{Program: n.programs.XDP, Interface: index})
			})
		})
	})
	for _, peer := range peers {
		err = errors.Join(err, ensureLink(pin("tc", peer), n.programs.TC, n.programs.TCID, func() (link.Link, error) {
			return link.AttachTCX(link.TCXOptions{Program: n.programs.TC, Interface: peer, Attach: ebpf.AttachTCXIngress, Anchor: link.Head()})
		}))
	}
	return err
}

func ensureLink(pin string, program *ebpf.Program, id ebpf.ProgramID, attach func() (link.Link, error)) error {
	l, err := link.LoadPinnedLink(pin, nil)
	if errors.Is(err, fs.ErrNotExist) {
		if l, err = attach(); err != nil {
			return err
		}
		return errors.Join(l.Pin(pin), l.Close())
	} else if err != nil {
		return err
	}
	info, err := l.Info()
	if err == nil && info.Program != id {
		err = l.Update(program)
	}
	return errors.Join(err, l.Close())
}
