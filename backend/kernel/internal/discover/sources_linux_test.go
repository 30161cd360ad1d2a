package discover

import (
	"context"
	"errors"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/podenroll/podenroll/backend"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// fakeProc is a proc file system whose namespaces are ordinary files.
type fakeProc struct {
	*testing.T
	*Proc
}

func newFakeProc(t *testing.T) fakeProc { return fakeProc{t, NewProc(t.TempDir())} }

// netns returns the inode of the namespace with the given name.
func (p fakeProc) netns(name string) uint64 {
	must(p.T, os.WriteFile(filepath.Join(p.root, name), nil, 0o600))
	var stat unix.Stat_t
	must(p.T, unix.Stat(filepath.Join(p.root, name), &stat))
	return stat.Ino
}

// start adds a process in the cgroups of the given pods, outermost first.
func (p fakeProc) start(pid, netnsName string, uids ...string) {
	cgroup := "0::/kubepods"
	for _, uid := range uids {
		cgroup += "/pod" + uid
	}
	p.netns(netnsName)
	must(p.T, os.MkdirAll(filepath.Join(p.root, pid, "ns"), 0o700))
	must(p.T, os.WriteFile(filepath.Join(p.root, pid, "cgroup"), []byte(cgroup), 0o600))
	must(p.T, os.Symlink(filepath.Join(p.root, netnsName), filepath.Join(p.root, pid, "ns", "net")))
}

func (p fakeProc) wantPIDs(uid string, fresh bool, want ...string) error {
	p.Helper()
	candidates, _, err := inquire(p.Context(), p.Proc, Query{Pod: backend.Pod{UID: uid}}, fresh)
	var got []string
	for _, candidate := range candidates {
		if candidate.Proof == ByProcess {
			got = append(got, strings.TrimSuffix(strings.TrimPrefix(candidate.Path, p.root+"/"), "/ns/net"))
		}
	}
	if !slices.Equal(got, want) {
		p.Errorf("got the processes %q, want %q", got, want)
	}
	return err
}

func TestProcProposesByPIDAndNestedPodsLast(t *testing.T) {
	p := newFakeProc(t)
	p.start("100", "a", someUID)
	p.start("99", "a", someUID)
	p.start("1", "b", innerUID, someUID)
	p.start("2", "host")
	p.start("self", "a", someUID)
	must(t, os.Mkdir(p.root+"/3", 0o700)) // it has exited
	must(t, p.wantPIDs(someUID, false))
	must(t, p.wantPIDs(someUID, true, "99", "100", "1"))
	must(t, p.wantPIDs(innerUID, false, "1"))
	if p.Scans() != 1 {
		t.Errorf("%d scans, want 1", p.Scans())
	}
}

func TestRescanRereadsOnlyProcessesOutsidePods(t *testing.T) {
	p := newFakeProc(t)
	p.start("1", "a", someUID)
	p.start("2", "a") // runc, before it has moved into the pod's cgroup
	must(t, p.wantPIDs(someUID, true, "1"))
	must(t, os.Rename(p.root+"/1/cgroup", p.root+"/2/cgroup"))
	must(t, p.wantPIDs(someUID, true, "1", "2"))
}

func TestUnreadableProcessMakesTheScanIncomplete(t *testing.T) {
	p := newFakeProc(t)
	must(t, os.MkdirAll(p.root+"/1/cgroup", 0o700))
	p.start("2", "a", someUID)
	if err := p.wantPIDs(someUID, true, "2"); !errors.Is(err, unix.EISDIR) {
		t.Errorf("got %v", err)
	}
	if got := p.Diagnose(t.Context()); got.Health != Broken {
		t.Errorf("got %+v", got)
	}
}

func TestAScanThatReadersShareMissesNothing(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(maxReaders))
	p := newFakeProc(t)
	uids := []string{someUID, innerUID}
	want := map[string][]string{}
	for i := range maxReaders * processesPerReader {
		pid, uid := strconv.Itoa(i+1), uids[i%len(uids)]
		p.start(pid, "net"+pid, uid)
		want[uid] = append(want[uid], pid)
	}
	must(t, os.MkdirAll(p.root+"/1000/cgroup", 0o700))
	for _, uid := range uids {
		if err := p.wantPIDs(uid, true, want[uid]...); !errors.Is(err, unix.EISDIR) {
			t.Errorf("got %v, want the error of the one unreadable process", err)
		}
	}
}

func TestHomeOfAnother(t *testing.T) {
	const asking, other = someUID, innerUID
	type process struct{ netns, uid string }
	for name, c := range map[string]struct {
		processes []process
		want      bool
	}{
		"nobody is there":                 {[]process{{"elsewhere", other}}, false},
		"another lives there":             {[]process{{"here", other}, {"elsewhere", asking}}, true},
		"and has a monitor on the host":   {[]process{{"host", other}, {"here", other}}, true},
		"another only visits":             {[]process{{"here", other}, {"elsewhere", other}}, false},
		"another has two sandboxes":       {[]process{{"here", other + "/old"}, {"elsewhere", other + "/new"}}, true},
		"the pod has a process there too": {[]process{{"here", other}, {"here", asking}}, false},
	} {
		p := newFakeProc(t)
		for pid, process := range c.processes {
			p.start(strconv.Itoa(pid), process.netns, process.uid)
		}
		must(t, p.Rescan(t.Context()))
		if got := p.HomeOfAnother(asking, p.netns("here"), p.netns("host")); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestDiagnoseProc(t *testing.T) {
	empty, withPod, ofHost := newFakeProc(t), newFakeProc(t), newFakeProc(t)
	withPod.start("1", "a", someUID)
	ofHost.start("2", "host")
	must(t, os.WriteFile(ofHost.root+"/2/comm", []byte("kthreadd\n"), 0o600))
	for p, want := range map[*Proc]Health{empty.Proc: Limited, withPod.Proc: Working, ofHost.Proc: Working, NewProc(empty.root + "/absent"): Broken} {
		if got := p.Diagnose(t.Context()); got.Health != want {
			t.Errorf("got %+v, want %d", got, want)
		}
	}
}

var podIP = netip.MustParseAddr("10.0.0.2")

// newFakeDirs returns a source that takes each file for a namespace with podIP.
func newFakeDirs(dirs ...string) *Dirs {
	d := NewDirs(dirs)
	d.scan = newSharedScan(func(dirIndex) (dirIndex, error) {
		files, err := d.list()
		index := dirIndex{files: files, byIP: map[netip.Addr][]backend.Sandbox{}, byCookie: map[uint64][]string{}}
		for i, file := range files {
			cookie := uint64(i + 1)
			index.byIP[podIP] = append(index.byIP[podIP], backend.Sandbox{Cookie: cookie, Path: file})
			index.byCookie[cookie] = []string{file}
		}
		return index, err
	})
	return d
}

func TestDirsNeverHidesARival(t *testing.T) {
	dir := t.TempDir()
	d := newFakeDirs(dir+"/absent", dir)
	want := func(fresh bool, count int) {
		t.Helper()
		got, _, err := inquire(t.Context(), d, Query{Pod: backend.Pod{IPs: []netip.Addr{netip.AddrFrom16(podIP.As16())}}}, fresh)
		if err != nil || len(got) != count || count > 0 && (got[0].Proof != ByIP || len(got[0].SameIP) != count) {
			t.Fatalf("got %+v and %v, want %d candidates that know of each other", got, err, count)
		}
	}
	must(t, os.WriteFile(dir+"/a", nil, 0o600))
	want(true, 1)
	want(false, 1)
	must(t, os.WriteFile(dir+"/b", nil, 0o600))
	want(false, 0)
	want(true, 2)

	got, _, err := inquire(t.Context(), d, Query{Cookie: 2}, false)
	if err != nil || len(got) != 1 || got[0].Path != dir+"/b" || got[0].Proof != ByCookie {
		t.Errorf("by cookie: got %+v and %v", got, err)
	}
}

func TestDiagnoseDirs(t *testing.T) {
	empty, filled := t.TempDir(), t.TempDir()
	must(t, os.WriteFile(filled+"/a", nil, 0o600))
	must(t, os.Symlink("loop", filled+"/loop"))
	unpropagated := NewDirs([]string{filled})
	unpropagated.scan = newSharedScan(func(dirIndex) (dirIndex, error) { return dirIndex{files: []string{"a"}}, nil })
	for d, want := range map[*Dirs]Health{
		newFakeDirs(empty+"/absent", empty): Working,
		newFakeDirs(filled):                 Working,
		newFakeDirs(empty + "/absent"):      Limited,
		unpropagated:                        Limited,
		newFakeDirs(filled + "/loop"):       Broken,
	} {
		if got := d.Diagnose(t.Context()); got.Health != want {
			t.Errorf("got %+v, want %d", got, want)
		}
	}
}

// None of these candidates opens, so the search enters no namespace.
func TestOnlyACompleteSearchProvesAbsence(t *testing.T) {
	dir := t.TempDir()
	absent, unreadable := dir+"/absent", dir+"/loop"
	must(t, os.Symlink("loop", unreadable))
	down := errors.New("down")
	failsUnlessFresh := resolverFunc(func(_ context.Context, _ backend.Pod, fresh bool) ([]string, error) {
		if fresh {
			return nil, nil
		}
		return []string{unreadable}, down
	})
	for name, c := range map[string]struct {
		tried     string
		resolvers []Resolver
		want      error
	}{
		"nothing is there":     {absent, []Resolver{proposing(nil, absent, "")}, backend.ErrNoSandbox},
		"a stale error":        {"", []Resolver{failsUnlessFresh}, backend.ErrNoSandbox},
		"a resolver fails":     {"", []Resolver{proposing(down), proposing(nil)}, down},
		"a candidate fails":    {"", []Resolver{proposing(down, unreadable, absent)}, unix.ELOOP},
		"the first error wins": {unreadable, []Resolver{proposing(down)}, unix.ELOOP},
	} {
		var search Search
		search.Try(Candidate{Path: c.tried})
		if _, err := search.Finish(t.Context(), NewResolvers(c.resolvers), Query{}); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}

	if _, err := new(Search).FinishWithoutAsking(t.Context()); !errors.Is(err, backend.ErrNoSandbox) {
		t.Errorf("without asking: got %v", err)
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	_, askingErr := new(Search).Finish(ended, NewResolvers([]Resolver{proposing(nil)}), Query{})
	_, notAskingErr := new(Search).FinishWithoutAsking(ended)
	if !errors.Is(askingErr, context.Canceled) || !errors.Is(notAskingErr, context.Canceled) {
		t.Errorf("after the context's end: got %v and %v", askingErr, notAskingErr)
	}
}
