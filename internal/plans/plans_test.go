package plans_test

import (
	"context"
	"encoding/json"
	"errors"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/fake"
	"github.com/podenroll/podenroll/internal/bubble"
	"github.com/podenroll/podenroll/internal/plans"
)

var ipA, ipB = netip.MustParseAddr("10.0.0.1"), netip.MustParseAddr("10.0.0.2")

// ipSet is a step that knows no owners. Its hook runs at the start of each call.
type ipSet struct {
	mu      sync.Mutex
	members map[netip.Addr]bool
	hook    func(ctx context.Context, call string, pod backend.StepPod) error
	listed  []backend.StepPod
}

func (s *ipSet) run(ctx context.Context, call string, pod backend.StepPod, each func(netip.Addr)) error {
	if s.hook != nil {
		if err := s.hook(ctx, call, pod); err != nil {
			return err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, ip := range pod.IPs {
		each(ip)
	}
	return nil
}

func (s *ipSet) Inspect(ctx context.Context, pod backend.StepPod) (backend.Finding, error) {
	finding := backend.Finding{Condition: backend.Current}
	err := s.run(ctx, "inspect", pod, func(ip netip.Addr) {
		finding.Owned = finding.Owned || s.members[ip]
		if !s.members[ip] {
			finding.Condition = backend.Missing
		}
	})
	return finding, err
}

func (s *ipSet) Ensure(ctx context.Context, pod backend.StepPod) error {
	return s.run(ctx, "ensure", pod, func(ip netip.Addr) { s.members[ip] = true })
}

func (s *ipSet) Remove(ctx context.Context, pod backend.StepPod) error {
	return s.run(ctx, "remove", pod, func(ip netip.Addr) { delete(s.members, ip) })
}

func (s *ipSet) List(context.Context) ([]backend.StepPod, error) { return s.listed, nil }

type node struct {
	*testing.T
	kernel    *fake.Kernel
	set       *ipSet
	dataplane backend.Dataplane
}

func newNode(t *testing.T) *node {
	n := &node{T: t, kernel: fake.NewKernel(), set: &ipSet{members: map[netip.Addr]bool{}}}
	n.start()
	return n
}

func (n *node) must(err error) {
	n.Helper()
	if err != nil {
		n.Fatal(err)
	}
}

func (n *node) start() {
	var err error
	n.dataplane, err = n.kernel.StartPlans("v1", map[string][]backend.PartSpec{"": {{Name: "ipset"}, {Name: "xdp"}}}, map[string]backend.Step{"ipset": n.set})
	n.must(err)
}

// create returns a session on a new pod, which is said to have the IPs of the target.
func (n *node) create(target backend.Target, holds ...netip.Addr) (backend.Session, backend.Sandbox) {
	_, err := n.kernel.CreateSandbox(target.UID, holds, 1)
	n.must(err)
	sandbox, err := n.kernel.Sandbox(target.UID)
	n.must(err)
	return n.dataplane.Open(target), sandbox
}

func (n *node) enrolled(uid string, ip netip.Addr) (backend.Session, backend.Sandbox) {
	session, sandbox := n.create(backend.Target{UID: uid, IPs: []netip.Addr{ip}}, ip)
	n.must(errors.Join(session.Attach(n.Context(), sandbox, "ipset"), session.Attach(n.Context(), sandbox, "xdp")))
	return session, sandbox
}

func TestAStepIsToldThePodAndAfterARestartWhatWasNoted(t *testing.T) {
	n := newNode(t)
	told := map[string]backend.StepPod{}
	n.set.hook = func(_ context.Context, call string, pod backend.StepPod) error {
		told[call] = pod
		return nil
	}
	details := backend.Details{ServiceAccount: "cart", Labels: map[string]string{"app": "web"}, Annotations: map[string]string{"a": "b"}}
	// The API still shows an address of an older sandbox, and the pod has given itself another.
	target := backend.Target{UID: "uid", Namespace: "shop", Name: "web", Details: &details, IPs: []netip.Addr{ipA, ipB}}
	session, sandbox := n.create(target, ipA, netip.MustParseAddr("10.9.9.9"))
	n.must(session.Attach(t.Context(), sandbox, "ipset"))
	want := backend.StepPod{UID: "uid", Namespace: "shop", Name: "web", Details: details, IPs: []netip.Addr{ipA}, Sandbox: sandbox, Netns: told["ensure"].Netns}
	if !reflect.DeepEqual(told["ensure"], want) || want.Netns == nil {
		t.Errorf("Ensure was told %+v, want %+v", told["ensure"], want)
	}

	n.must(n.kernel.DestroySandbox("uid"))
	n.start()
	n.must(n.dataplane.Open(backend.Target{UID: "uid", Leaving: true}).Detach(t.Context(), backend.Sandbox{}, "ipset"))
	want.Labels, want.Annotations, want.Netns, want.Sandbox.Path = nil, nil, nil, ""
	if !reflect.DeepEqual(told["remove"], want) {
		t.Errorf("Remove was told %+v, want %+v", told["remove"], want)
	}
}

func TestAnEnsureWaitsForTheRemoveOfItsAddress(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		n := newNode(t)
		old, _ := n.enrolled("old", ipA)
		n.must(n.kernel.DestroySandbox("old"))
		release := make(chan struct{})
		n.set.hook = func(_ context.Context, call string, _ backend.StepPod) error {
			if call == "remove" {
				<-release
			}
			return nil
		}
		results := make(chan error, 2)
		go func() { results <- old.Detach(t.Context(), backend.Sandbox{}, "ipset") }()
		bubble.Wait()
		n.enrolled("another address", ipB)
		next, sandbox := n.create(backend.Target{UID: "next", IPs: []netip.Addr{ipA}}, ipA)
		go func() { results <- next.Attach(t.Context(), sandbox, "ipset") }()
		bubble.Wait()
		close(release)
		n.must(errors.Join(<-results, <-results))
		if !n.set.members[ipA] {
			t.Error("the old pod's Remove has taken the new pod's member")
		}
	})
}

func TestAStepThatCannotBeInspectedHoldsUpNoRepair(t *testing.T) {
	for name, trouble := range map[string]func(context.Context) error{
		"fails":  func(context.Context) error { return errors.New("the proxy is down") },
		"panics": func(context.Context) error { panic("nil map") },
		"hangs": func(ctx context.Context) error {
			<-ctx.Done()
			return ctx.Err()
		},
	} {
		t.Run(name, func(t *testing.T) {
			bubble.Test(t, func(t *testing.T) {
				n := newNode(t)
				session, sandbox := n.enrolled("uid", ipA)
				n.set.hook = func(ctx context.Context, _ string, _ backend.StepPod) error { return trouble(ctx) }
				ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
				defer cancel()
				if _, err := session.Inspect(ctx, sandbox); err == nil || !strings.HasPrefix(err.Error(), "ipset: ") {
					t.Errorf("with nothing else to do, got %v, want the step's error", err)
				}
				n.must(n.kernel.Tamper("uid", backend.XDP))
				report, err := session.Inspect(ctx, sandbox)
				if err != nil || ctx.Err() != nil || report.Named[0].Condition != backend.Missing || report.Named[1].Condition != backend.Missing {
					t.Errorf("with xdp gone, got %+v and %v, want both parts missing in time", report.Named, err)
				}
			})
		})
	}
}

func TestATrustedStepIsNotAsked(t *testing.T) {
	n := newNode(t)
	_, sandbox := n.enrolled("uid", ipA)
	clear(n.set.members)
	for _, trusted := range [][]string{{"ipset"}, nil} {
		report, err := n.dataplane.Open(backend.Target{UID: "uid", IPs: []netip.Addr{ipA}, Trusted: trusted}).Inspect(t.Context(), sandbox)
		if err != nil || report.Enforced() != (trusted != nil) {
			t.Errorf("trusting %v: got %+v and %v", trusted, report.Named, err)
		}
	}
}

func TestACookieFromBeforeARebootIsNotTakenForTheNewSandbox(t *testing.T) {
	n := newNode(t)
	session, sandbox := n.create(backend.Target{UID: "uid", IPs: []netip.Addr{ipB}}, ipB)
	n.set.members[ipA] = true
	n.set.listed = []backend.StepPod{{UID: "uid", Sandbox: sandbox, IPs: []netip.Addr{ipA}}}
	_, err := session.Inspect(t.Context(), sandbox)
	n.must(errors.Join(err, session.Attach(t.Context(), sandbox, "ipset")))
	if n.set.members[ipA] || !n.set.members[ipB] {
		t.Errorf("the set has %v, want only %v", n.set.members, ipB)
	}
}

func TestAStepThatTheDaemonNoLongerHasIsKeptAndNamed(t *testing.T) {
	n := newNode(t)
	_, sandbox := n.enrolled("uid", ipA)
	without, err := n.kernel.StartPlans("v1", map[string][]backend.PartSpec{"": {{Name: "xdp"}}}, nil)
	n.must(err)
	err = without.Open(backend.Target{UID: "uid"}).Detach(t.Context(), sandbox, "ipset")
	if err == nil || !strings.Contains(err.Error(), `"ipset"`) {
		t.Errorf("got %v, want an error that names the step", err)
	}
	n.start()
	n.must(n.dataplane.Open(backend.Target{UID: "uid"}).Detach(t.Context(), sandbox, "ipset"))
	if len(n.set.members) > 0 {
		t.Error("the note was lost")
	}
}

func TestInvalidPlansAndSteps(t *testing.T) {
	step := &ipSet{}
	for want, c := range map[string]struct {
		plan  []backend.PartSpec
		steps map[string]backend.Step
	}{
		"at least one part":      {plan: []backend.PartSpec{}},
		`"a.b" is no name`:       {plan: []backend.PartSpec{{Name: "a.b"}}},
		`"xdp" is given twice`:   {plan: []backend.PartSpec{{Name: "xdp"}, {Name: "xdp"}}},
		"not among the parts be": {plan: []backend.PartSpec{{Name: "xdp", After: []string{"tc"}}, {Name: "tc"}}},
		"is negative":            {plan: []backend.PartSpec{{Name: "xdp", Every: -1}}},
		"no step of that name":   {plan: []backend.PartSpec{{Name: "ipset"}}},
		"a built-in part":        {steps: map[string]backend.Step{"tc": step}},
		"is nil":                 {steps: map[string]backend.Step{"ipset": nil}},
		`"../x" is no name`:      {steps: map[string]backend.Step{"../x": step}},
	} {
		if _, err := fake.NewKernel().StartPlans("v1", map[string][]backend.PartSpec{"p": c.plan}, c.steps); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// A note outlives the version that wrote it, so this text must always be read.
func TestTheStoredFormOfANote(t *testing.T) {
	const stored = `{"uid":"u","cookie":7,"step":"ipset","serial":2,"namespace":"shop","name":"web","serviceAccount":"cart","plan":"p","ips":["10.0.0.1"],"after":["xdp"],"neededBy":["tc"]}`
	var note plans.Note
	if err := json.Unmarshal([]byte(stored), &note); err != nil {
		t.Fatal(err)
	}
	written, err := json.Marshal(note)
	if err != nil || string(written) != stored || !slices.Equal(note.IPs, []netip.Addr{ipA}) {
		t.Errorf("got %s and %v", written, err)
	}
}
