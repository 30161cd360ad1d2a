package kernel_test

import (
	"errors"
	"fmt"
	"hash/fnv"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel"
	"github.com/podenroll/podenroll/internal/testnet"
)

// tree lists what is below root, with the targets of symbolic links.
func (r *rig) tree(root string) []string {
	r.Helper()
	var paths []string
	r.must(filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
		if target, notLink := os.Readlink(path); notLink == nil {
			path += " -> " + target
		}
		if path != root {
			paths = append(paths, strings.TrimPrefix(path, root+"/"))
		}
		return err
	}))
	return paths
}

// Nodes in the field hold this layout. If this test has to change, the layout
// needs a new version.
func TestOpensLayoutVersion1(t *testing.T) {
	eachTCMode(t, func(r *rig) {
		_, ips := newIdentity()
		p, err := r.node.NewPod("a.pod", ips, 2)
		r.must(err)
		eth0, eth1, root := p.Veths[0], p.Veths[1], r.cfg.PinPath
		marker := fmt.Sprintf("%s/pods/a%%2Epod@%d", root, p.Cookie)
		mkdir := func(format string, a string, n int) { r.must(os.MkdirAll(fmt.Sprintf(format, a, n), 0o700)) }
		pin := func(l link.Link, path string) error { return errors.Join(l.Pin(path), l.Close()) }

		mkdir("%s/programs/%d", root, int(r.programs.XDPID))
		mkdir("%s/programs/%d", root, int(r.programs.TCID))
		r.must(os.MkdirAll(marker+"/control", 0o700))
		r.must(errors.Join(os.Symlink("1", root+"/version"), os.Symlink(p.NetnsPath, marker+"/netns")))
		r.must(p.Do(func() error {
			l, err := link.AttachXDP(link.XDPOptions{Program: r.programs.XDP, Interface: eth0.Index})
			if err != nil {
				return err
			}
			return pin(l, fmt.Sprintf("%s/xdp-%d", marker, eth0.Index))
		}))
		r.must(p.SetXDP(eth1, r.programs.XDP, link.XDPDriverMode))
		mkdir("%s/xdp-%d-netlink", marker, eth1.Index)
		for _, v := range p.Veths {
			if r.cfg.TCMode == kernel.TCClsBPF {
				r.must(r.node.HostHook(v.Peer).AddFilter(r.programs.TC, 1, unix.ETH_P_ALL))
				mkdir("%s/peer-tc-ingress-%d-netlink", marker, v.Index)
				continue
			}
			l, err := link.AttachTCX(link.TCXOptions{Program: r.programs.TC, Interface: v.Peer, Attach: ebpf.AttachTCXIngress})
			r.must(err)
			r.must(pin(l, fmt.Sprintf("%s/peer-tc-ingress-%d", marker, v.Index)))
		}
		written := r.tree(root + "/pods")

		wantCalls := r.logControl()
		r.upgrade()
		if uids, err := r.daemon.List(r.Context()); err != nil || !slices.Equal(uids, []string{"a.pod"}) {
			r.Fatalf("List returned %q and %v", uids, err)
		}
		if report, err := r.daemon.Inspect(r.Context(), "a.pod", backend.Sandbox{}); err != nil || !report.Running {
			r.Fatalf("Inspect returned %+v and %v", report, err)
		}
		r.wantConditions(p, backend.Missing, backend.Outdated, backend.Outdated)
		r.wantCurrent(r.enroll(p))
		if diff := cmp.Diff(written, r.tree(root+"/pods")); diff != "" {
			r.Errorf("the upgrade changed the layout (-before +after):\n%s", diff)
		}
		if f := r.wantTC(r.peer(p), r.programs.TCID)[0].Filter; f != nil {
			hash := fnv.New64a()
			_, _ = hash.Write([]byte(root))
			if want := fmt.Sprintf("podenroll-%016x", hash.Sum64()); f.Name != want {
				r.Errorf("the filter is named %q, want %q", f.Name, want)
			}
		}
		r.must(remove(r.Context(), r.daemon, p.UID, p.Sandbox()))
		r.wantBare(p)
		wantCalls("set in a pod with 2", "clear in a pod with 2")
		if left := r.tree(root + "/pods"); len(left) > 0 {
			r.Errorf("left behind: %q", left)
		}
	})
}

func TestUnknownLayoutIsRefusedUntouched(t *testing.T) {
	r := newRig(t)
	r.must(os.MkdirAll(r.cfg.PinPath+"/programs/4000000000", 0o700))
	r.must(os.Symlink("2", r.cfg.PinPath+"/version"))
	before := r.tree(r.node.BPFFS)
	for range 2 { // the first refusal must not keep the lock
		_, err := kernel.New(r.cfg)
		r.wantError(err, kernel.ErrLayout, `version "2"`)
	}
	if diff := cmp.Diff(before, r.tree(r.node.BPFFS)); diff != "" {
		t.Errorf("(-before +after):\n%s", diff)
	}
}

func TestUIDStaysInsideThePinFolder(t *testing.T) {
	r := newRig(t)
	r.start()
	theirs := r.cfg.PinPath + "/their-map"
	r.must(r.cfg.ControlMap.Pin(theirs))
	before := r.tree(r.node.BPFFS)
	p := r.pod(1)
	for _, p.UID = range []string{"../their-map", "../../escaped", "/", "..", "a\x00b", strings.Repeat(".", 78)} {
		r.enroll(p)
		for _, path := range r.tree(r.node.BPFFS) {
			if !slices.Contains(before, path) && !strings.HasPrefix(path, "daemon/pods/") {
				t.Errorf("the UID %q made %q", p.UID, path)
			}
		}
		r.must(remove(t.Context(), r.daemon, p.UID, p.Sandbox()))
	}
	for uid, want := range map[string]string{"": "UID is empty", strings.Repeat(".", 79): "UID is too long"} {
		p.UID = uid
		r.wantError(r.attach(p, backend.Control), nil, want)
	}
	if diff := cmp.Diff(before, r.tree(r.node.BPFFS)); diff != "" {
		t.Errorf("(-before +after):\n%s", diff)
	}
}

func TestConfigErrorsNameTheCause(t *testing.T) {
	r := newRig(t)
	array, err := ebpf.NewMap(&ebpf.MapSpec{Type: ebpf.Array, KeySize: 4, ValueSize: 4, MaxEntries: 1})
	r.must(err)
	r.closeLater(array)
	closed, _ := r.passProgram(ebpf.XDP, "closed")
	r.must(closed.Close())
	functions := *r
	functions.logControl()
	for want, change := range map[string]func(*kernel.Config){
		`PinPath is ""`:            func(c *kernel.Config) { c.PinPath = "" },
		"it is not on a bpffs":     func(c *kernel.Config) { c.PinPath = filepath.Join(t.TempDir(), "pins") },
		"no dot in a name":         func(c *kernel.Config) { c.PinPath += ".io/pins" },
		`XDPMode is "native"`:      func(c *kernel.Config) { c.XDPMode = "native" },
		`TCMode is "tc"`:           func(c *kernel.Config) { c.TCMode = "tc" },
		"XDP is a program of type": func(c *kernel.Config) { c.XDP = c.TC },
		"TCPodEgress is a program": func(c *kernel.Config) { c.TCPodEgress = c.XDP },
		"kernel: XDP: ":            func(c *kernel.Config) { c.XDP = closed },
		"ControlMap has type":      func(c *kernel.Config) { c.ControlMap = array },
		"give both or neither":     func(c *kernel.Config) { c.SetControl = functions.cfg.SetControl },
		"exclude each other": func(c *kernel.Config) {
			c.SetControl = functions.cfg.SetControl
			c.ClearControl = functions.cfg.ClearControl
		},
		"TakeOver has an empty":            func(c *kernel.Config) { c.TakeOver = []string{""} },
		"Resolvers entry is nil":           func(c *kernel.Config) { c.Resolvers = []kernel.Resolver{nil} },
		"with Outbound, leave out TC":      func(c *kernel.Config) { c.Outbound = c.TC },
		"with Inbound, leave out TC":       func(c *kernel.Config) { c.Inbound, c.TCPeerEgress = c.TC, c.TC },
		"Inbound is a program of type XDP": func(c *kernel.Config) { c.Inbound = c.XDP },
		"nothing to attach":                func(c *kernel.Config) { *c = kernel.Config{PinPath: c.PinPath} },
	} {
		cfg := r.cfg
		change(&cfg)
		_, err := kernel.New(cfg)
		r.wantError(err, nil, want)
	}
}

func TestCallsAfterClose(t *testing.T) {
	r := newRig(t)
	r.start()
	p := r.enroll(r.pod(1))
	r.stop()
	r.wantError(r.attach(p, backend.XDP), nil, "closed")
	r.wantCurrent(p)
}

func TestUnloadedProgramsAreForgotten(t *testing.T) {
	r := newRig(t)
	old, err := testnet.LoadPrograms()
	r.must(err)
	r.cfg.XDP = old.XDP
	r.cfg.TC = old.TC
	r.start()
	r.must(old.Close())
	r.upgrade()
	r.awaitUnloaded(old.XDPID, old.TCID)
	r.start()
	if got := r.tree(r.cfg.PinPath + "/programs"); len(got) != 2 {
		t.Errorf("the folder knows the programs %q, want the current two", got)
	}
}

func (r *rig) awaitUnloaded(ids ...ebpf.ProgramID) {
	r.Helper()
	for _, id := range ids {
		r.must(testnet.Eventually(func() error {
			prog, err := ebpf.NewProgramFromID(id)
			if errors.Is(err, os.ErrNotExist) {
				return nil
			}
			return errors.Join(fmt.Errorf("the old program %d is still loaded", id), err, prog.Close())
		}))
	}
}
