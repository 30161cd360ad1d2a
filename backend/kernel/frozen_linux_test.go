package kernel_test

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/internal/testnet"
)

const releasedDir = "testdata/released/"

// releasedNodes has the SHA-256 of each fixture. If a test fails on one, the
// backend is wrong, and not the fixture.
var releasedNodes = map[string]string{
	"v0.1.0/cls_bpf-control-functions.json": "90dce5f8da54535cd7cff509f4c5524fad74ecceb53f3e99443214423635b823",
	"v0.1.0/cls_bpf-control-map.json":       "999d7ab0f0b13170fc990b3b1934ee3d96daec1e3caf02b51651d1989a2c67f7",
	"v0.1.0/tcx-control-functions.json":     "867c0b8a12c0b3b1b36eaf5cc638b5a272ddd98f9633a25e55404a7fece97f7d",
	"v0.1.0/tcx-control-map.json":           "da44919ca9a18321f9ccfdc883f5c97e98bfc928dddf883996ea206d6c5c221e",
}

func TestReleasedNodesAreUnchanged(t *testing.T) {
	paths, err := filepath.Glob(releasedDir + "*/*")
	if err != nil {
		t.Fatal(err)
	}
	sums := map[string]string{}
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		sums[strings.TrimPrefix(path, releasedDir)] = fmt.Sprintf("%x", sha256.Sum256(data))
	}
	if diff := cmp.Diff(releasedNodes, sums); diff != "" {
		t.Errorf("what a release wrote cannot change (-released +now):\n%s", diff)
	}
}

func TestOpensReleasedNodes(t *testing.T) {
	for name := range releasedNodes {
		for story, check := range map[string]func(*thawedNode) error{
			"restart":        (*thawedNode).checkRestart,
			"upgrade":        (*thawedNode).checkUpgrade,
			"uninstall":      (*thawedNode).checkUninstall,
			"another daemon": (*thawedNode).checkAnotherDaemon,
		} {
			t.Run(name+"/"+story, func(t *testing.T) {
				r := newRig(t)
				r.must(check(r.thaw(r.readFrozen(releasedDir + name))))
			})
		}
	}
}

// A fixture that is changed stands for a backend that expects something else.
func TestAChangedLayoutIsNoticed(t *testing.T) {
	rename := func(old, with string) func(*frozenNode) {
		return func(f *frozenNode) {
			for i := range f.Files {
				f.Files[i].Path = strings.Replace(f.Files[i].Path, old, with, 1)
			}
			for i := range f.Attachments {
				f.Attachments[i].Pin = strings.Replace(f.Attachments[i].Pin, old, with, 1)
			}
		}
	}
	// Either the folder's record or the owner map would make a program ours.
	unknownPrograms := func(f *frozenNode) {
		rename("programs", "loaded")(f)
		f.Programs[0].Bound[0].Name = "other"
	}
	withoutTC := func(f *frozenNode) {
		f.Attachments = slices.DeleteFunc(f.Attachments, func(a frozenAttachment) bool { return a.Hook == "TC" && a.Interface == 1 })
	}
	for name, c := range map[string]struct {
		change func(*frozenNode)
		check  func(*thawedNode) error
		want   string
	}{
		"markers":  {rename("@{web", "_{web"), (*thawedNode).checkUninstall, "the pod list is"},
		"programs": {unknownPrograms, (*thawedNode).checkUpgrade, "XDP and TC are"},
		"records":  {rename("-netlink", "-nl"), (*thawedNode).checkRestart, "XDP and TC are"},
		"control":  {rename("/control", "/state"), (*thawedNode).checkUninstall, "was cleared, want"},
		"filters":  {func(f *frozenNode) { f.Attachments[1].Filter.Name = "other" }, (*thawedNode).checkRestart, "XDP and TC are"},
		"owners":   {func(f *frozenNode) { f.Programs[0].Bound[0].Name = "other" }, (*thawedNode).checkAnotherDaemon, "counts as its own"},
		"a gap":    {withoutTC, (*thawedNode).replacePrograms, "forbidden packets"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			frozen := r.readFrozen(releasedDir + "v0.1.0/cls_bpf-control-functions.json")
			c.change(&frozen)
			r.wantError(c.check(r.thaw(frozen)), nil, c.want)
		})
	}
}

// checkRestart starts a daemon that has the same programs. It must find nothing
// to repair.
func (n *thawedNode) checkRestart() error {
	n.start()
	return errors.Join(n.checkList(), n.checkConditions(backend.Current))
}

// checkUpgrade starts a daemon that has new programs, and then removes them.
func (n *thawedNode) checkUpgrade() error {
	n.loadEveryHook()
	n.start()
	if err := errors.Join(n.checkList(), n.checkConditions(backend.Outdated)); err != nil {
		return err
	}
	if err := n.replacePrograms(); err != nil {
		return err
	}
	return errors.Join(n.checkConditions(backend.Current), n.checkTeardown())
}

// checkUninstall removes what the release attached, with no upgrade in between.
func (n *thawedNode) checkUninstall() error {
	n.loadEveryHook()
	n.start()
	if err := n.checkList(); err != nil {
		return err
	}
	return n.checkTeardown()
}

// checkAnotherDaemon starts a daemon on another pin folder, which would take the
// programs over by their names if they did not tell whose they are.
func (n *thawedNode) checkAnotherDaemon() error {
	n.loadEveryHook()
	n.cfg.PinPath += "-other"
	n.cfg.TakeOver = []string{testnet.XDPName, testnet.TCName}
	n.start()
	for _, p := range n.live() {
		if parts := n.inspect(p).Parts; parts[backend.XDP].Owned || parts[backend.TC].Owned {
			return fmt.Errorf("another daemon counts as its own the programs of %q", p.UID)
		}
	}
	return nil
}

func (n *thawedNode) live() (pods []*testnet.Pod) {
	for _, pod := range n.Pods {
		if !pod.Gone {
			pods = append(pods, n.pods[pod.Name])
		}
	}
	return pods
}

func (n *thawedNode) liveAttachments() []frozenAttachment {
	return slices.DeleteFunc(slices.Clone(n.Attachments), func(a frozenAttachment) bool {
		return !slices.Contains(n.live(), n.pods[a.Pod])
	})
}

// checkList checks that the markers alone tell of each pod, and whether it runs.
func (n *thawedNode) checkList() error {
	uids, err := n.daemon.List(n.Context())
	if err != nil {
		return err
	}
	for _, pod := range n.Pods {
		report, err := n.daemon.Inspect(n.Context(), pod.UID, backend.Sandbox{})
		if err != nil {
			return err
		}
		if len(uids) != len(n.Pods) || !slices.Contains(uids, pod.UID) || !report.Owned() || report.Running == pod.Gone {
			return fmt.Errorf("the pod list is %q, and the report of %q is %+v", uids, pod.UID, report)
		}
	}
	return nil
}

func (n *thawedNode) checkConditions(want backend.Condition) error {
	for _, p := range n.live() {
		parts := n.inspect(p).Parts
		if xdp, tc := parts[backend.XDP].Condition, parts[backend.TC].Condition; xdp != want || tc != want {
			return fmt.Errorf("pod %q: XDP and TC are %v and %v, want %v", p.UID, xdp, tc, want)
		}
		if control := parts[backend.Control].Condition; n.Control == "map" && control != backend.Current {
			return fmt.Errorf("pod %q: its control state is %v", p.UID, control)
		}
	}
	return nil
}

// replacePrograms upgrades every live pod under traffic. Each hook must then run
// the new program alone, in the link or filter that the release made.
func (n *thawedNode) replacePrograms() error {
	attachments := n.liveAttachments()
	holder := func(p testnet.TCProgram) string {
		if f := p.Filter; f != nil {
			return fmt.Sprintf("filter %q, handle %#x, priority %d", f.Name, f.Handle, f.Priority)
		}
		return fmt.Sprint("link ", p.Link)
	}
	var holders []string
	for _, a := range attachments {
		holders = append(holders, holder(n.running(a)[0]))
	}

	// The rig sends through a pod's first interface, so each is first in a copy.
	var ends []*testnet.Pod
	for _, p := range n.live() {
		for i := range p.Veths {
			end := *p
			end.Veths = p.Veths[i:]
			ends = append(ends, &end)
		}
	}
	stop := n.traffic(ends...)
	n.loadEveryHook()
	n.start()
	var errs []error
	for _, p := range n.live() {
		errs = append(errs, enroll(n.Context(), n.daemon, p.Pod))
	}
	if sum := stop(); sum.leaked > 0 {
		errs = append(errs, fmt.Errorf("%d of %d forbidden packets arrived", sum.leaked, sum.exchanges))
	}

	for i, a := range attachments {
		if got := n.running(a); len(got) != 1 || got[0].ID != n.programID(a.Hook) || holder(got[0]) != holders[i] {
			errs = append(errs, fmt.Errorf("%+v runs %+v, want the program %d in %s", a, got, n.programID(a.Hook), holders[i]))
		}
	}
	return errors.Join(errs...)
}

// checkTeardown removes every pod, as one that only its marker tells of.
func (n *thawedNode) checkTeardown() error {
	var errs []error
	var live []string
	for _, pod := range n.Pods {
		errs = append(errs, remove(n.Context(), n.daemon, pod.UID, backend.Sandbox{}))
		if !pod.Gone {
			live = append(live, pod.UID)
		}
	}
	for _, a := range n.liveAttachments() {
		if left := n.running(a); len(left) > 0 {
			errs = append(errs, fmt.Errorf("%+v still runs %+v", a, left))
		}
	}
	if left := n.tree(n.PinPath + "/pods"); len(left) > 0 {
		errs = append(errs, fmt.Errorf("left in the pin folder: %q", left))
	}
	if n.Control == "functions" && !slices.Equal(n.cleared, live) {
		errs = append(errs, fmt.Errorf("the control state of %q was cleared, want that of %q", n.cleared, live))
	}
	var cookie uint64
	if n.Control == "map" && n.cfg.ControlMap.NextKey(nil, &cookie) == nil {
		errs = append(errs, fmt.Errorf("the control map still has the cookie %d", cookie))
	}
	return errors.Join(errs...)
}
