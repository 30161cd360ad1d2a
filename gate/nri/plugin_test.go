package nri

import (
	"context"
	"errors"
	"net/netip"
	"strings"
	"testing"

	"github.com/containerd/nri/pkg/api"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/podenroll/podenroll/clock"
	"github.com/podenroll/podenroll/gate"
)

func wantRefusal(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("the runtime got %v, want a refusal with %q", err, text)
	}
}

func TestTheKeeperHearsOfASandboxFromStartToEnd(t *testing.T) {
	t.Parallel()
	k := newKeeper(nil)
	r, _ := startGate(t, clock.Real(), k)
	pod := newPod("web")
	pod.Labels = map[string]string{"tier": "front"}
	pod.Ips = []string{"::ffff:10.244.0.7", "fd00::7"}

	want := gate.Sandbox{
		PodUID: "uid-web", Namespace: "shop", Name: "web", ID: "web", NetnsPath: "/var/run/netns/web",
		IPs:    []netip.Addr{netip.MustParseAddr("10.244.0.7"), netip.MustParseAddr("fd00::7")},
		Labels: map[string]string{"tier": "front"}, Annotations: map[string]string{},
	}
	must(t, errors.Join(r.runPod(pod), r.createContainer(pod), r.createContainer(pod)))
	for _, want.Occasion = range []gate.Occasion{gate.Starting, gate.Rechecking, gate.Rechecking} {
		if diff := cmp.Diff(want, receive(t, "Admit", k.asked), cmpopts.EquateComparable(netip.Addr{})); diff != "" {
			t.Errorf("(-want +got):\n%s", diff)
		}
	}
	if len(k.released) > 0 {
		t.Error("a sandbox that runs was released")
	}

	for _, end := range []func(*api.PodSandbox) error{r.stopPod, r.removePod} {
		must(t, end(pod))
		if got := receive(t, "Release", k.released); got.PodUID != "uid-web" || got.ID != "web" {
			t.Errorf("released %+v", got)
		}
	}
}

func TestARefusalHoldsThePodAndNamesTheStep(t *testing.T) {
	t.Parallel()
	r, d := startGate(t, clock.Real(), newKeeper(always(errors.New("xdp.attach: eth0 is busy"))))
	for _, ask := range questions {
		wantRefusal(t, ask(r, newPod("web")), "podenroll holds the pod: xdp.attach: eth0 is busy")
	}
	d.awaitLog(t, `namespace=shop name=web error="xdp.attach: eth0 is busy"`)

	// The control, and the reason for required_plugins.
	d.stop()
	must(t, r.runPod(newPod("web")))
	must(t, r.createContainer(newPod("web")))
}

func TestWhoPassesUnasked(t *testing.T) {
	t.Parallel()
	k := newKeeper(always(errors.New("no")))
	r, _ := startGate(t, clock.Real(), k)
	for name, test := range map[string]struct {
		change func(*api.PodSandbox)
		passes bool
	}{
		"an ordinary pod":          {func(*api.PodSandbox) {}, false},
		"an exempt namespace":      {func(p *api.PodSandbox) { p.Namespace = "system" }, true},
		"a name that starts alike": {func(p *api.PodSandbox) { p.Namespace = "system-2" }, false},
		"the host's network":       {func(p *api.PodSandbox) { p.Linux.Namespaces, p.Ips = p.Linux.Namespaces[:1], nil }, true},
		"no IPs":                   {func(p *api.PodSandbox) { p.Ips = nil }, false},
		"a network without a path": {func(p *api.PodSandbox) { p.Linux.Namespaces[1].Path = "" }, false},
		"no word of namespaces":    {func(p *api.PodSandbox) { p.Linux, p.Ips = nil, nil }, false},
		"no process":               {func(p *api.PodSandbox) { p.Pid = 0 }, false},
	} {
		pod := newPod("web")
		test.change(pod)
		for question, ask := range questions {
			err := ask(r, pod)
			asked := len(k.asked) > 0
			if asked {
				<-k.asked
			}
			if passed := err == nil; passed != test.passes || asked == test.passes {
				t.Errorf("%s, %s: the error is %v, and asked is %v", name, question, err, asked)
			}
		}
	}
}

func TestABadIPHoldsThePod(t *testing.T) {
	t.Parallel()
	r, _ := startGate(t, clock.Real(), newKeeper(nil))
	pod := newPod("web")
	pod.Ips = append(pod.Ips, "10.244.0")
	wantRefusal(t, r.runPod(pod), `bad IP: ParseAddr("10.244.0")`)
}

func TestLiveListedSandboxesAreEnrolledInTheBackground(t *testing.T) {
	t.Parallel()
	dead, exempt, host := newPod("dead"), newPod("exempt"), newPod("host")
	dead.Pid = 0
	exempt.Namespace = "system"
	host.Linux.Namespaces = host.Linux.Namespaces[:1]
	k := newKeeper(func(ctx context.Context, _ gate.Sandbox) error {
		if _, ok := ctx.Deadline(); !ok {
			t.Error("Admit has no deadline")
		}
		<-t.Context().Done() // neither Synchronize nor the other sandbox may wait for it
		return nil
	})
	_, d := startGate(t, clock.Real(), k, dead, exempt, host, newPod("a"), newPod("b"))

	occasions := map[string]gate.Occasion{}
	for range 2 {
		sandbox := receive(t, "Admit", k.asked)
		occasions[sandbox.ID] = sandbox.Occasion
	}
	d.stop()
	if diff := cmp.Diff(map[string]gate.Occasion{"a": gate.Listed, "b": gate.Listed}, occasions); diff != "" || len(k.asked) > 0 {
		t.Errorf("%d more were asked about; (-want +got):\n%s", len(k.asked), diff)
	}
}

func TestAListedSandboxIsTriedAgain(t *testing.T) {
	t.Parallel()
	timers, k := newFakeClock(), newKeeper(always(errors.New("the pod is not known yet")))
	_, d := startGate(t, timers, k, newPod("web"))
	receive(t, "the first Admit", k.asked)
	for range 6 {
		awaitTimer(t, timers)
		timers.Step()
		receive(t, "another Admit", k.asked)
	}
	d.awaitLog(t, `"cannot enroll a listed sandbox" namespace=shop name=web error="the pod is not known yet"`)
}

func TestNewerWordEndsTheWorkForAListedSandbox(t *testing.T) {
	t.Parallel()
	successor := newPod("web")
	successor.Id = "web-2"
	for name, test := range map[string]struct {
		event func(*runtime) error
		ends  bool
	}{
		"it stops":           {func(r *runtime) error { return r.stopPod(newPod("web")) }, true},
		"it is replaced":     {func(r *runtime) error { return r.runPod(successor) }, true},
		"another pod starts": {func(r *runtime) error { return r.runPod(newPod("db")) }, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			contexts := make(chan context.Context, 10)
			r, _ := startGate(t, newFakeClock(), newKeeper(func(ctx context.Context, sandbox gate.Sandbox) error {
				if sandbox.Occasion == gate.Listed {
					contexts <- ctx
					<-ctx.Done()
				}
				return nil
			}), newPod("web"))
			listed := receive(t, "Admit", contexts)
			must(t, test.event(r))
			if ended := errors.Is(listed.Err(), context.Canceled); ended != test.ends {
				t.Errorf("ended is %v", ended)
			}
		})
	}
}

func TestAnAdmitThatOutlastsItsSandboxIsFollowedByARelease(t *testing.T) {
	t.Parallel()
	free := make(chan struct{})
	k := newKeeper(stuckUntil(free))
	r, _ := startGate(t, clock.Real(), k, newPod("web"))
	receive(t, "Admit", k.asked)
	must(t, r.stopPod(newPod("web")))
	receive(t, "the first Release", k.released)
	close(free)
	if got := receive(t, "the second Release", k.released); got.ID != "web" {
		t.Errorf("released %+v", got)
	}
}
