package cgroup

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel/internal/bpflink"
	"github.com/podenroll/podenroll/backend/kernel/internal/pins"
	"github.com/podenroll/podenroll/backend/kernel/internal/programs"
	"github.com/podenroll/podenroll/internal/inflight"
)

// Driver attaches cgroup programs. It may be killed between any two system calls. Calls for
// different pods are concurrent.
type Driver struct {
	Cgroups  Finder
	Programs *programs.Identifier
	Pins     *pins.Store
}

// Hook is where one part's program belongs in one pod.
type Hook struct {
	UID, Part string
	Want      *programs.Program
	Attach    ebpf.AttachType
}

func (h Hook) runsIn(l bpflink.Link, pod Cgroup) bool {
	return l.Cgroup == pod.ID && l.CgroupAttach == h.Attach
}

// Look tells what the part's link runs. The link itself says which cgroup it is on, if any.
func (d *Driver) Look(h Hook) (backend.Hook, backend.Condition, error) {
	seen := backend.Hook{Part: h.Part, Point: "cgroup", Want: h.Want.Describe()}
	pod, err := d.Cgroups.Find(h.UID)
	if errors.Is(err, errNotFound) {
		return seen, backend.Missing, nil
	}
	if err != nil {
		return seen, backend.Missing, err
	}
	pinned, err := d.Pins.OpenCgroupLink(h.UID, h.Part)
	if err != nil {
		return seen, backend.Missing, err
	}
	defer pinned.Close()
	found, err := d.programOf(h, pinned, pod)
	if err != nil || !found.Ours {
		return seen, backend.Missing, err
	}
	seen.Found = found.Program
	seen.Mode = h.Attach.String()
	if !found.Is(h.Want) || pinned.Attached() && !h.runsIn(pinned, pod) {
		return seen, backend.Outdated, nil
	}
	return seen, backend.Current, nil
}

// programOf returns what the part runs on the pod's cgroup. To an observer, the same code
// counts without a pin.
func (d *Driver) programOf(h Hook, pinned bpflink.Link, pod Cgroup) (programs.Found, error) {
	if pinned.Cgroup == pod.ID {
		return d.Programs.Identify(pinned.Program)
	}
	if !d.Programs.ByTag {
		return programs.Found{}, nil
	}
	folder, err := open(pod)
	if err != nil {
		return programs.Found{}, err
	}
	defer folder.Close()
	ours, err := d.listOurs(h, folder)
	if i := slices.IndexFunc(ours, func(f programs.Found) bool { return f.Is(h.Want) }); i >= 0 {
		return ours[i], err
	}
	return programs.Found{}, err
}

// Ensure leaves the wanted program in the part's link. A cgroup that ran an earlier program
// of the part is never without one meanwhile.
func (d *Driver) Ensure(h Hook) error {
	pod, err := d.Cgroups.Find(h.UID)
	if err != nil {
		return err
	}
	pinned, err := d.Pins.OpenCgroupLink(h.UID, h.Part)
	if err != nil {
		return err
	}
	defer pinned.Close()
	if h.runsIn(pinned, pod) {
		// The kernel refuses a program that was loaded for another attach type.
		if err := pinned.SwitchTo(h.Want.Program, h.Want.ID); !errors.Is(err, unix.EINVAL) {
			return err
		}
	}
	folder, err := open(pod)
	if err != nil {
		return err
	}
	defer folder.Close()
	hidden, err := d.openHidden(h, pod, folder)
	if err != nil {
		return err
	}
	defer hidden.Close()
	attached, err := link.AttachRawLink(link.RawLinkOptions{Target: int(folder.Fd()), Program: h.Want.Program, Attach: h.Attach})
	if err != nil {
		return fmt.Errorf("attach as %s: %w", h.Attach, err)
	}
	defer attached.Close()
	if pinned.Attached() && pinned.CgroupAttach != h.Attach { // packets may meet the old hook later
		if err := inflight.Wait(); err != nil {
			return err
		}
	}
	if err := d.Pins.PinCgroupLink(h.UID, h.Part, attached); err != nil {
		return err
	}
	return backend.Join(pinned.Detach(), hidden.Detach())
}

func open(pod Cgroup) (*os.File, error) {
	folder, err := os.Open(pod.Path)
	if err != nil {
		return nil, err
	}
	var fs unix.Statfs_t
	err = unix.Fstatfs(int(folder.Fd()), &fs)
	if err == nil && uint32(fs.Type) != unix.CGROUP2_SUPER_MAGIC {
		err = errors.New("the pod's cgroup is not of version 2: on a node with both, set CgroupRoot to /sys/fs/cgroup/unified")
	}
	if err != nil {
		return nil, backend.Join(err, folder.Close())
	}
	return folder, nil
}

func (d *Driver) listOurs(h Hook, folder *os.File) (ours []programs.Found, err error) {
	attached, err := programs.Query(int(folder.Fd()), h.Attach)
	if err != nil {
		return nil, fmt.Errorf("list the programs attached as %s: %w", h.Attach, err)
	}
	for _, a := range attached {
		found, err := d.Programs.Identify(a.ID)
		if err != nil {
			return nil, err
		}
		if found.Ours {
			ours = append(ours, found)
		}
	}
	return ours, nil
}

// openHidden returns a link of ours on the hook whose pin a new mount has hidden, if there is
// one. Nothing tells which part it was of, so one with the wanted program's name comes first.
func (d *Driver) openHidden(h Hook, pod Cgroup, folder *os.File) (bpflink.Link, error) {
	ours, err := d.listOurs(h, folder)
	if err != nil || len(ours) == 0 {
		return bpflink.Link{}, err
	}
	pinned, err := d.Pins.CgroupLinkIDs(h.UID)
	if err != nil {
		return bpflink.Link{}, err
	}
	nameOf := map[ebpf.ProgramID]string{}
	for _, found := range ours {
		nameOf[ebpf.ProgramID(found.ID)] = found.Name
	}
	candidates, err := bpflink.OpenMatching(pinned, func(l bpflink.Link) bool {
		_, isOurs := nameOf[l.Program]
		return isOurs && h.runsIn(l, pod)
	})
	if len(candidates) == 0 {
		return bpflink.Link{}, err
	}
	i := max(0, slices.IndexFunc(candidates, func(l bpflink.Link) bool { return nameOf[l.Program] == h.Want.Name }))
	chosen := candidates[i]
	bpflink.CloseAll(slices.Delete(candidates, i, i+1))
	return chosen, nil
}
