package testnet

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"github.com/vishvananda/netlink"

	"github.com/podenroll/podenroll/backend/kernel"
)

// Drift is one way in which a third party leaves a pod unguarded.
type Drift struct {
	Name string
	// Config has one program, and no PinPath.
	Config kernel.Config
	// Direction is that of the packets which the program judges.
	Direction Direction
	// Cause does it to a pod with one veth, which a daemon on pinPath has enrolled.
	Cause func(pod *Pod, pinPath string) error
}

// OnlyUnpins reports whether the drift leaves the program attached while a watcher holds its link.
func (d Drift) OnlyUnpins() bool {
	return strings.HasSuffix(d.Name, "-pin-removed") || d.Name == "pin-folder-wiped"
}

// Drifts returns the kinds of drift that the backend's watcher must see on this kernel.
func Drifts(programs *Programs) []Drift {
	named := []kernel.Part{{Name: "guard", Inbound: programs.TC}}
	xdpByLink := kernel.Config{XDP: programs.XDP}
	xdpByNetlink := kernel.Config{XDP: programs.XDP, XDPNetlink: true}
	filterOnHost := kernel.Config{TC: programs.TC, TCMode: kernel.TCClsBPF}
	filterInPod := kernel.Config{Inbound: programs.TC, TCMode: kernel.TCClsBPF}
	drifts := []Drift{
		{"xdp-link-detached", xdpByLink, ToPod, detachPinned},
		{"xdp-link-replaced", xdpByLink, ToPod, replacePinned(ebpf.XDP)},
		{"xdp-link-replaced-and-unpinned", xdpByLink, ToPod, replaceAndUnpin(ebpf.XDP)},
		{"xdp-pin-removed", xdpByLink, ToPod, removePin},
		{"xdp-netlink-removed", xdpByNetlink, ToPod, func(p *Pod, _ string) error { return p.SetXDP(p.Veths[0], nil, link.XDPDriverMode) }},
		{"filter-on-host-removed", filterOnHost, FromPod, func(p *Pod, _ string) error { return removeOnly(p.node.HostHook(p.Veths[0].Peer)) }},
		{"filter-in-pod-removed", filterInPod, ToPod, removeInPod},
		{"named-filter-removed", kernel.Config{Plan: named, TCMode: kernel.TCClsBPF}, ToPod, removeInPod},
		{"qdisc-in-pod-removed", filterInPod, ToPod, removeQdisc},
		{"interface-replaced", filterOnHost, FromPod, replaceVeth},
		{"pin-folder-wiped", xdpByLink, ToPod, func(_ *Pod, pinPath string) error { return os.RemoveAll(pinPath) }},
	}
	if !HaveTCX() {
		return drifts
	}
	tcx := kernel.Config{TC: programs.TC}
	return append(drifts,
		Drift{"tcx-link-detached", tcx, FromPod, detachPinned},
		Drift{"tcx-link-replaced", tcx, FromPod, replacePinned(ebpf.SchedCLS)},
		Drift{"tcx-link-replaced-and-unpinned", tcx, FromPod, replaceAndUnpin(ebpf.SchedCLS)},
		Drift{"tcx-pin-removed", tcx, FromPod, removePin},
		Drift{"named-link-detached", kernel.Config{Plan: named}, ToPod, detachPinned},
		Drift{"named-pin-removed", kernel.Config{Plan: named}, ToPod, removePin},
	)
}

// onlyPin returns the path of the pod's one pinned link.
func onlyPin(pod *Pod, pinPath string) (string, error) {
	builtIn, _ := filepath.Glob(filepath.Join(pinPath, "pods", pod.UID+"@*", "*-[0-9]*"))
	named, _ := filepath.Glob(filepath.Join(pinPath, "programs", "parts", pod.UID+"@*", "*"))
	if len(builtIn)+len(named) != 1 {
		return "", fmt.Errorf("the pod has the pins %q and %q, want one", builtIn, named)
	}
	return append(builtIn, named...)[0], nil
}

func openOnlyPin(pod *Pod, pinPath string) (link.Link, error) {
	pin, err := onlyPin(pod, pinPath)
	if err != nil {
		return nil, err
	}
	return link.LoadPinnedLink(pin, nil)
}

func detachPinned(pod *Pod, pinPath string) error { return detach(openOnlyPin(pod, pinPath)) }

func replacePinned(kind ebpf.ProgramType) func(*Pod, string) error {
	return func(pod *Pod, pinPath string) error {
		pinned, err := openOnlyPin(pod, pinPath)
		if err != nil {
			return err
		}
		defer pinned.Close()
		foreign, err := PassProgram(kind, "foreign")
		if err != nil {
			return err
		}
		return errors.Join(pinned.Update(foreign), foreign.Close())
	}
}

func replaceAndUnpin(kind ebpf.ProgramType) func(*Pod, string) error {
	return func(pod *Pod, pinPath string) error {
		return errors.Join(replacePinned(kind)(pod, pinPath), removePin(pod, pinPath))
	}
}

func removePin(pod *Pod, pinPath string) error {
	pin, err := onlyPin(pod, pinPath)
	if err != nil {
		return err
	}
	return os.Remove(pin)
}

func removeInPod(pod *Pod, _ string) error { return removeOnly(pod.Hook(pod.Veths[0].Index)) }

func removeOnly(hook TCHook) error {
	programs, err := hook.Programs()
	if len(programs) != 1 {
		return errors.Join(err, fmt.Errorf("the hook has %d programs, want one", len(programs)))
	}
	return hook.Remove(programs[0])
}

func removeQdisc(pod *Pod, _ string) error {
	return pod.Netlink.QdiscDel(&netlink.Clsact{QdiscAttrs: netlink.QdiscAttrs{
		LinkIndex: pod.Veths[0].Index, Parent: netlink.HANDLE_CLSACT, Handle: netlink.MakeHandle(0xffff, 0),
	}})
}

func replaceVeth(pod *Pod, _ string) error {
	if err := pod.Netlink.LinkDel(Link(pod.Veths[0].Index)); err != nil {
		return err
	}
	pod.Veths = nil
	if err := pod.AddVeth(); err != nil {
		return err
	}
	return pod.AddIPs(pod.Veths[0].Index, pod.IPs...)
}
