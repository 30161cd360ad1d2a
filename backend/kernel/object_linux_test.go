package kernel_test

import (
	"errors"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel"
	"github.com/podenroll/podenroll/internal/testnet"
)

var exampleObject = kernel.Object{Path: "../../examples/authz/bpf/authz.o", XDP: "authz_in", TC: "authz_out"}

// objectRig loads variants of the example's object on a node of its own.
type objectRig struct {
	*testing.T
	node *testnet.Node
	cfg  kernel.Config
}

func newObjectRig(t *testing.T) objectRig {
	testnet.Require(t)
	node, err := testnet.NewNode()
	r := objectRig{T: t, node: node}
	r.must(err)
	t.Cleanup(func() { r.must(node.Close()) })
	r.cfg.PinPath = filepath.Join(node.BPFFS, "daemon")
	return r
}

func (r objectRig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r objectRig) wantError(err error, text string) {
	r.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		r.Errorf("got %v, want %q", err, text)
	}
}

// load adds the control map "pods" to the example, and loads it.
func (r objectRig) load(edit func(control *ebpf.MapSpec)) (*kernel.Backend, error) {
	spec, err := ebpf.LoadCollectionSpec(exampleObject.Path)
	r.must(err)
	spec.Maps["pods"] = &ebpf.MapSpec{Name: "pods", Type: ebpf.Hash, KeySize: 8, ValueSize: 4, MaxEntries: 4}
	spec.Programs["unnamed"] = &ebpf.ProgramSpec{Type: ebpf.XDP, Instructions: asm.Instructions{asm.Return()}} // which no verifier takes
	edit(spec.Maps["pods"])
	object := exampleObject
	object.ControlMap = "pods"
	b, err := kernel.LoadSpec(object, spec, r.cfg)
	if err == nil {
		r.Cleanup(func() { r.must(b.Close()) })
	}
	return b, err
}

func pinnedByName(m *ebpf.MapSpec) { m.Pinning = ebpf.PinByName }

// enroll attaches every part to a new pod, and closes the Backend.
func (r objectRig) enroll(b *kernel.Backend, err error) *testnet.Pod {
	r.Helper()
	r.must(err)
	pod, err := r.node.NewPod("uid", []netip.Addr{netip.MustParseAddr("10.0.0.2")}, 1)
	r.must(err)
	for _, part := range setUp {
		r.must(b.Attach(r.Context(), pod.UID, pod.Sandbox(), part))
	}
	r.must(b.Close())
	return pod
}

func TestLoadMakesNewMapsUnlessPinnedByName(t *testing.T) {
	for want, edit := range map[backend.Condition]func(*ebpf.MapSpec){backend.Missing: func(*ebpf.MapSpec) {}, backend.Current: pinnedByName} {
		r := newObjectRig(t)
		pod := r.enroll(r.load(edit))
		next, err := r.load(edit)
		r.must(err)
		report, err := next.Inspect(t.Context(), pod.UID, pod.Sandbox())
		r.must(err)
		if p := report.Parts; p[backend.Control].Condition != want || p[backend.XDP].Condition != backend.Outdated || p[backend.TC].Condition != backend.Outdated {
			t.Errorf("the next load finds %+v, want control %v and outdated programs", p, want)
		}
	}
}

func TestLoadNamesWhatIsWrong(t *testing.T) {
	r := newObjectRig(t)
	for want, object := range map[string]kernel.Object{
		`read the object "nothing.o"`:                                    {Path: "nothing.o", XDP: "authz_in"},
		`read the object "object.go"`:                                    {Path: "object.go", XDP: "authz_in"},
		`no program "in", only ["authz_in" "authz_inbound" "authz_out"]`: {Path: exampleObject.Path, XDP: "in"},
		`no map "pods"`: {Path: exampleObject.Path, ControlMap: "pods"},
		"XDP is a program of type SchedCLS: want XDP":                {Path: exampleObject.Path, XDP: "authz_out"},
		"nothing to attach: set Inbound, Outbound, XDP, TC, Control": {Path: exampleObject.Path},
	} {
		_, err := kernel.Load(object, r.cfg)
		r.wantError(err, want)
	}
	_, err := r.load(func(m *ebpf.MapSpec) { m.Type, m.KeySize = ebpf.ProgramArray, 4 })
	r.wantError(err, "ControlMap has type ProgramArray")

	r.enroll(r.load(pinnedByName))
	_, err = r.load(func(m *ebpf.MapSpec) { m.Pinning, m.ValueSize = ebpf.PinByName, 8 })
	r.wantError(err, "give the changed map a new name")

	r.cfg.PinPath = filepath.Join(t.TempDir(), "daemon")
	_, err = r.load(pinnedByName)
	r.wantError(err, "not on a bpffs")
	if _, err := os.Stat(r.cfg.PinPath); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("a folder outside the bpffs: %v", err)
	}
}

func TestUninstallRemovesOnlyOursAndOnlyAtTheEnd(t *testing.T) {
	r := newObjectRig(t)
	pod := r.enroll(r.load(pinnedByName))
	theirs := filepath.Join(r.cfg.PinPath, "theirs")
	r.must(os.Mkdir(theirs, 0o700))

	r.wantError(kernel.Uninstall(r.cfg, func(*kernel.Backend) error { return errors.New("interrupted") }), "interrupted")
	r.wantError(kernel.Uninstall(r.cfg, func(*kernel.Backend) error { return nil }), `1 pods are still marked, among them "uid"`)
	_, err := os.Stat(filepath.Join(r.cfg.PinPath, "maps", "pods"))
	r.must(err)

	r.must(kernel.Uninstall(r.cfg, func(b *kernel.Backend) error {
		detach := func(part backend.Part) error { return b.Detach(t.Context(), pod.UID, backend.Sandbox{}, part) }
		return errors.Join(detach(backend.TC), detach(backend.XDP), detach(backend.Control))
	}))
	xdp, err := pod.XDP(pod.Veths[0])
	r.must(err)
	if left, _ := os.ReadDir(r.cfg.PinPath); xdp != 0 || len(left) != 1 || left[0].Name() != "theirs" {
		t.Errorf("left: the XDP program %d and %v", xdp, left)
	}

	r.must(os.Remove(theirs))
	r.must(kernel.Uninstall(r.cfg, func(*kernel.Backend) error { return nil }))
	if _, err := os.Stat(r.cfg.PinPath); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the empty folder: %v", err)
	}
}
