package testnet

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"

	"github.com/podenroll/podenroll/backend"
)

// sandboxes is what a world keeps as the container runtime.
type sandboxes struct {
	// aside has the sandboxes that linger, by cookie.
	aside map[uint64]*Pod
	// setAside counts them by UID, to make each path a new one.
	setAside map[string]int

	// proc stands in for the proc file system, so that a world needs no cgroup and
	// sees no process of another.
	proc      string
	processes map[*Pod][]string // the folders in it
	lastPID   int
}

func (s *sandboxes) reset() error {
	s.aside = map[uint64]*Pod{}
	s.processes = map[*Pod][]string{}
	return errors.Join(os.RemoveAll(s.proc), os.Mkdir(s.proc, 0o700))
}

func (w *world) CreateSandbox(uid string, ips []netip.Addr, interfaces int) (string, error) {
	if err := w.DestroySandbox(uid); err != nil {
		return "", err
	}
	p, err := w.node.newPodAt(fmt.Sprintf("%d/%s", w.setAside[uid], uid), uid, ips, interfaces)
	if err != nil {
		return "", err
	}
	w.pods[uid] = p
	w.cookies[uid] = append(w.cookies[uid], p.Cookie)
	if w.opts.NoPaths {
		return "", nil
	}
	return p.NetnsPath, nil
}

func (w *world) StartProcess(uid string) error {
	p := w.pods[uid]
	if p == nil {
		return fmt.Errorf("pod %q: %w", uid, backend.ErrNoSandbox)
	}
	w.lastPID++
	dir := filepath.Join(w.proc, strconv.Itoa(w.lastPID))
	w.processes[p] = append(w.processes[p], dir)
	cgroup := fmt.Sprintf("0::/kubepods/burstable/pod%s/%064x\n", uid, w.lastPID)
	return errors.Join(
		os.MkdirAll(filepath.Join(dir, "ns"), 0o700),
		os.Symlink(p.NetnsPath, filepath.Join(dir, "ns", "net")),
		os.WriteFile(filepath.Join(dir, "cgroup"), []byte(cgroup), 0o600),
	)
}

func (w *world) SetAside(uid string) (uint64, error) {
	w.setAside[uid]++
	p := w.pods[uid]
	if p == nil {
		return 0, nil
	}
	delete(w.pods, uid)
	w.aside[p.Cookie] = p
	return p.Cookie, nil
}

func (w *world) DestroySandbox(uid string) error {
	defer delete(w.pods, uid)
	return w.destroy(w.pods[uid])
}

func (w *world) DestroyAside(_ string, cookie uint64) error {
	defer delete(w.aside, cookie)
	return w.destroy(w.aside[cookie])
}

// destroy takes nil for a sandbox that is already gone.
func (w *world) destroy(p *Pod) error {
	if p == nil {
		return nil
	}
	var errs []error
	for _, dir := range w.processes[p] {
		errs = append(errs, os.RemoveAll(dir))
	}
	delete(w.processes, p)
	errs = append(errs, w.unplug(p), p.Close(), w.node.Settle())
	if w.newest != nil {
		errs = append(errs, w.hostChanged()) // a foreign program may have gone with the peer
	}
	return errors.Join(errs...)
}
