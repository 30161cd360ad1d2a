package kernel_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel"
	"github.com/podenroll/podenroll/internal/testnet"
)

// This file rebuilds what a released daemon left on a node. It uses none of the
// backend's code, and knows nothing of the layout that is not in the fixture.

// frozenNode is a fixture. testdata/released/README.md describes it.
type frozenNode struct {
	PinPath     string
	TCMode      kernel.TCMode
	Control     string // "map" or "functions"
	Programs    []frozenProgram
	Pods        []frozenPod
	Files       []frozenFile
	Attachments []frozenAttachment
}

type frozenProgram struct {
	// Hook is the field of kernel.Config that it was given in.
	Hook string
	// Bound has the arrays of one value that the daemon bound to it.
	Bound []frozenArray
}

type frozenArray struct {
	Name  string
	Value uint64 `json:",string"`
}

type frozenPod struct {
	Name, UID       string
	Interfaces, MTU int
	// Gone tells that its sandbox was destroyed after the daemon had stopped.
	Gone bool `json:",omitempty"`
	// ControlValue is its entry in the control map, or zero.
	ControlValue uint32 `json:",omitempty"`
}

// frozenFile is a folder, or a symbolic link if it has a Target.
type frozenFile struct {
	Path   string
	Target string `json:",omitempty"`
}

// frozenAttachment is a link if it has a Pin, and otherwise made by netlink.
type frozenAttachment struct {
	Pod       string
	Interface int
	Hook      string
	Pin       string        `json:",omitempty"`
	XDPMode   string        `json:",omitempty"`
	Filter    *frozenFilter `json:",omitempty"`
}

type frozenFilter struct {
	Name               string
	Handle             uint32
	Priority, Protocol uint16
	DirectAction       bool
}

// thawedNode is a frozenNode on the real kernel.
type thawedNode struct {
	*rig
	frozenNode
	pods map[string]*testnet.Pod
	// numbers fills a path's placeholders with what this kernel gave out.
	numbers *strings.Replacer
	// cleared has the UID of each call of ClearControl.
	cleared []string
}

func (r *rig) readFrozen(path string) frozenNode {
	r.Helper()
	data, err := os.ReadFile(path)
	r.must(err)
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	var frozen frozenNode
	r.must(decoder.Decode(&frozen))
	return frozen
}

// loadEveryHook loads new programs for the next start. Only XDP and TC drop
// packets, one in each direction, so that no other hook hides a gap in theirs.
func (r *rig) loadEveryHook() {
	r.Helper()
	r.load()
	r.cfg.TCPeerEgress, _ = r.passProgram(ebpf.SchedCLS, "peer_egress")
	r.cfg.TCPodIngress, _ = r.passProgram(ebpf.SchedCLS, "pod_ingress")
	r.cfg.TCPodEgress, _ = r.passProgram(ebpf.SchedCLS, "pod_egress")
}

func (r *rig) programOn(hook string) *ebpf.Program {
	return map[string]*ebpf.Program{
		"XDP": r.cfg.XDP, "TC": r.cfg.TC, "TCPeerEgress": r.cfg.TCPeerEgress,
		"TCPodIngress": r.cfg.TCPodIngress, "TCPodEgress": r.cfg.TCPodEgress,
	}[hook]
}

func (r *rig) programID(hook string) ebpf.ProgramID {
	r.Helper()
	id, err := testnet.ProgramID(r.programOn(hook))
	r.must(err)
	return id
}

// mountPinPath gives the daemon that very pin folder, whose hash is in its
// filters and programs. The tests' mount namespace has a tmpfs above it.
func (r *rig) mountPinPath(path string) {
	r.Helper()
	mountPoint := filepath.Dir(path)
	r.must(os.Mkdir(mountPoint, 0o700))
	r.must(unix.Mount(r.node.BPFFS, mountPoint, "", unix.MS_BIND, ""))
	r.Cleanup(func() { r.must(errors.Join(unix.Unmount(mountPoint, unix.MNT_DETACH), os.Remove(mountPoint))) })
	r.cfg.PinPath = path
}

func (r *rig) newFrozenPod(frozen frozenPod) *testnet.Pod {
	r.Helper()
	_, ips := newIdentity()
	p, err := r.node.NewPod(frozen.UID, ips, frozen.Interfaces)
	r.must(err)
	for _, v := range p.Veths {
		r.must(p.Netlink.LinkSetMTU(testnet.Link(v.Index), frozen.MTU))
		r.must(r.node.Netlink.LinkSetMTU(testnet.Link(v.Peer), frozen.MTU))
	}
	return p
}

// thaw rebuilds the node. The rig's next start has the same programs.
func (r *rig) thaw(frozen frozenNode) *thawedNode {
	r.Helper()
	if frozen.TCMode == kernel.TCX {
		r.needTCX()
	}
	r.cfg.TCMode = frozen.TCMode
	r.mountPinPath(frozen.PinPath)
	r.loadEveryHook()
	n := &thawedNode{rig: r, frozenNode: frozen, pods: map[string]*testnet.Pod{}}
	if frozen.Control == "functions" {
		r.cfg.ControlMap = nil
		r.cfg.SetControl = func(context.Context, string, backend.Sandbox) error { return nil }
		r.cfg.ClearControl = func(_ context.Context, uid string, _ backend.Sandbox) error {
			n.cleared = append(n.cleared, uid)
			return nil
		}
	}

	var numbers []string
	for _, program := range frozen.Programs {
		numbers = append(numbers, "{"+program.Hook+"}", fmt.Sprint(r.programID(program.Hook)))
		for _, array := range program.Bound {
			n.bind(r.programOn(program.Hook), array)
		}
	}
	for _, pod := range frozen.Pods {
		p := r.newFrozenPod(pod)
		n.pods[pod.Name] = p
		numbers = append(numbers, "{"+pod.Name+".cookie}", fmt.Sprint(p.Cookie), "{"+pod.Name+".netns}", p.NetnsPath)
		for _, v := range p.Veths {
			numbers = append(numbers, "{"+pod.Name+"."+v.Name+"}", strconv.Itoa(v.Index))
		}
		if pod.ControlValue != 0 {
			r.must(r.cfg.ControlMap.Put(p.Cookie, pod.ControlValue))
		}
	}
	n.numbers = strings.NewReplacer(numbers...)

	r.must(os.Mkdir(frozen.PinPath, 0o700))
	for _, file := range frozen.Files {
		if file.Target == "" {
			r.must(os.Mkdir(n.path(file.Path), 0o700))
		} else {
			r.must(os.Symlink(n.numbers.Replace(file.Target), n.path(file.Path)))
		}
	}
	for _, a := range frozen.Attachments {
		n.attachFrozen(a)
	}
	for _, pod := range frozen.Pods {
		if pod.Gone {
			r.must(errors.Join(n.pods[pod.Name].Close(), r.node.Settle()))
		}
	}
	return n
}

func (n *thawedNode) path(frozen string) string { return n.PinPath + "/" + n.numbers.Replace(frozen) }

func (n *thawedNode) bind(prog *ebpf.Program, array frozenArray) {
	n.Helper()
	m, err := ebpf.NewMap(&ebpf.MapSpec{Name: array.Name, Type: ebpf.Array, KeySize: 4, ValueSize: 8, MaxEntries: 1})
	n.must(err)
	n.must(errors.Join(m.Put(uint32(0), array.Value), prog.BindMap(m), m.Close()))
}

func (n *thawedNode) attachFrozen(a frozenAttachment) {
	n.Helper()
	p, prog := n.pods[a.Pod], n.programOn(a.Hook)
	v := p.Veths[a.Interface]
	pin := func(l link.Link, err error) error {
		if err != nil {
			return err
		}
		return errors.Join(l.Pin(n.path(a.Pin)), l.Close())
	}
	if a.Hook == "XDP" {
		mode := map[string]link.XDPAttachFlags{"driver": link.XDPDriverMode, "generic": link.XDPGenericMode}[a.XDPMode]
		if a.Pin == "" {
			n.must(p.SetXDP(v, prog, mode))
			return
		}
		n.must(p.Do(func() error {
			return pin(link.AttachXDP(link.XDPOptions{Program: prog, Interface: v.Index, Flags: mode}))
		}))
		return
	}

	index, handle, inNamespace := v.Peer, n.node.Netlink, func(do func() error) error { return do() }
	if a.inPod() {
		index, handle, inNamespace = v.Index, p.Netlink, p.Do
	}
	direction, parent := ebpf.AttachTCXIngress, uint32(netlink.HANDLE_MIN_INGRESS)
	if a.egress() {
		direction, parent = ebpf.AttachTCXEgress, netlink.HANDLE_MIN_EGRESS
	}
	if a.Pin != "" {
		n.must(inNamespace(func() error {
			return pin(link.AttachTCX(link.TCXOptions{Program: prog, Interface: index, Attach: direction}))
		}))
		return
	}
	clsact := netlink.QdiscAttrs{LinkIndex: index, Parent: netlink.HANDLE_CLSACT, Handle: netlink.MakeHandle(0xffff, 0)}
	if err := handle.QdiscAdd(&netlink.Clsact{QdiscAttrs: clsact}); !errors.Is(err, unix.EEXIST) {
		n.must(err)
	}
	f := a.Filter
	n.must(handle.FilterAdd(&netlink.BpfFilter{
		FilterAttrs: netlink.FilterAttrs{LinkIndex: index, Parent: parent, Handle: f.Handle, Priority: f.Priority, Protocol: f.Protocol},
		Fd:          prog.FD(), Name: f.Name, DirectAction: f.DirectAction,
	}))
}

func (a frozenAttachment) inPod() bool  { return strings.HasPrefix(a.Hook, "TCPod") }
func (a frozenAttachment) egress() bool { return strings.HasSuffix(a.Hook, "Egress") }

// running returns the programs on an attachment's hook, by the kernel's account.
func (n *thawedNode) running(a frozenAttachment) []testnet.TCProgram {
	n.Helper()
	p := n.pods[a.Pod]
	v := p.Veths[a.Interface]
	if a.Hook == "XDP" {
		id, err := p.XDP(v)
		n.must(err)
		if id == 0 {
			return nil
		}
		return []testnet.TCProgram{{ID: id}}
	}
	hook := n.node.HostHook(v.Peer)
	if a.inPod() {
		hook = p.Hook(v.Index)
	}
	if a.egress() {
		hook = hook.Egress()
	}
	programs, err := hook.Programs()
	n.must(err)
	return programs
}
