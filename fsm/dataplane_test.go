package fsm_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/fake"
	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/internal/bubble"
)

// countedSessions is a Dataplane that counts its sessions, and keeps the last one's target.
type countedSessions struct {
	backend.Dataplane
	opened, closed atomic.Int32
	target         atomic.Pointer[backend.Target]
}

func (d *countedSessions) Open(target backend.Target) backend.Session {
	d.opened.Add(1)
	d.target.Store(&target)
	return countedSession{d.Dataplane.Open(target), d}
}

type countedSession struct {
	backend.Session
	dataplane *countedSessions
}

func (s countedSession) Close() { s.dataplane.closed.Add(1) }

func (d *countedSessions) inPlaceOfTheBackend(config *fsm.Config) {
	d.Dataplane = backend.FromBackend(config.Backend)
	config.Backend, config.Dataplane = nil, d
}

func (d *countedSessions) want(t *testing.T, when string, opened, closed int32) {
	t.Helper()
	if d.opened.Load() != opened || d.closed.Load() != closed {
		t.Errorf("%s: %d sessions were opened and %d closed, want %d and %d", when, d.opened.Load(), d.closed.Load(), opened, closed)
	}
}

func TestAnAttemptHasOneSession(t *testing.T) {
	var d countedSessions
	onNode(t, d.inPlaceOfTheBackend, func(n *node) {
		n.create("web")
		d.want(n.t, "after an attempt", 1, 1)
		n.advance(10 * time.Second)
		d.want(n.t, "after a check", 2, 2)

		_, release := n.kernel.Hold(backend.OpXDPAttach, "")
		db := n.create("db")
		db.Intent = fsm.Unknown
		n.update(db)
		d.want(n.t, "during a call", 3, 2)
		release()
		bubble.Wait()
		d.want(n.t, "in a pause", 3, 3)

		n.kernel.Hold(backend.OpTCAttach, "")
		n.create("cache")
		n.stop()
		d.want(n.t, "after a stop", 4, 4)
	})
}

func TestStepsAreToldTheLatestDetailsAndARecordingHasNone(t *testing.T) {
	var d countedSessions
	onNode(t, func(config *fsm.Config) {
		d.inPlaceOfTheBackend(config)
		config.Record = 1000
	}, func(n *node) {
		pod := n.create("web")
		pod.Details = &backend.Details{Labels: map[string]string{"team": "secret"}}
		n.update(pod)
		d.want(n.t, "after an update of only the labels", 1, 1)
		n.advance(10 * time.Second)
		if target := d.target.Load(); target.Details != pod.Details || target.Name != "web" || len(target.IPs) != 1 {
			n.t.Errorf("the check's target is %+v", target)
		}
		pod.Intent = fsm.Unwanted
		n.update(pod)
		entries, err := n.Recording().Entries()
		n.must(err)
		for _, entry := range entries {
			if strings.Contains(string(entry), "secret") {
				n.t.Errorf("the recording has %s", entry)
			}
		}
	})
}

func TestABackendHasNoNamedPlan(t *testing.T) {
	onNode(t, nil, func(n *node) {
		pod := n.create("web")
		pod.Plan = "strict"
		n.update(pod)
		if status := n.expect("web", fsm.Failed); !errors.Is(status.Err, backend.ErrUnknownPlan) {
			n.t.Errorf("got %v", status.Err)
		}
		pod.Intent = fsm.Unwanted
		n.update(pod)
		n.expect("web", fsm.Unmanaged)
	})
}

func TestAnObserverTellsOnceAndRefusesToAct(t *testing.T) {
	onNode(t, func(config *fsm.Config) { config.Observe, config.Annotator = true, nil }, func(n *node) {
		pod := n.create("web")
		n.advance(time.Minute)
		if stats := n.Stats(); stats.WouldChange != 1 || !stats.Ready {
			n.t.Errorf("%d pods would change, and ready is %t", stats.WouldChange, stats.Ready)
		}
		if err := n.Enroll(context.Background(), pod); !errors.Is(err, fsm.ErrNotWanted) {
			n.t.Errorf("Enroll returned %v", err)
		}
		if err := n.Uninstall(context.Background()); err == nil {
			n.t.Error("Uninstall has succeeded")
		}
		n.stop()
		if lines := strings.Count(n.log.String(), "control.set, xdp.attach, tc.attach, annotate"); lines != 1 {
			n.t.Errorf("it has told %d times:\n%s", lines, &n.log)
		}
	})
}

func TestDoingWithoutAnAnnotatorIsAChoice(t *testing.T) {
	b, _ := fake.NewKernel().Start("v1")
	annotator := &node{}
	for want, config := range map[string]fsm.Config{
		"set Config.NoAnnotation":         {Backend: b},
		"Config.NoAnnotation exclude":     {Backend: b, Annotator: annotator, NoAnnotation: true},
		"Config.Dataplane exclude":        {Backend: b, Dataplane: backend.FromBackend(b), NoAnnotation: true},
		"nil, and so is Config.Dataplane": {NoAnnotation: true},
	} {
		if _, err := fsm.New(config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// labelled is a step that is Current if it has the pod's label.
type labelled struct {
	value  atomic.Value
	ensure func()
}

func (s *labelled) Inspect(_ context.Context, pod backend.StepPod) (backend.Finding, error) {
	if s.value.Load() == pod.Labels["mode"] {
		return backend.Finding{Condition: backend.Current, Owned: true}, nil
	}
	return backend.Finding{}, nil
}

func (s *labelled) Ensure(_ context.Context, pod backend.StepPod) error {
	s.ensure()
	s.value.Store(pod.Labels["mode"])
	return nil
}

func (s *labelled) Remove(context.Context, backend.StepPod) error { return nil }

func TestALabelThatChangesDuringAnAttemptShowsAtTheNextCheck(t *testing.T) {
	onIdleNode(t, nil, func(n *node) {
		pod := n.sandbox("web")
		withMode := func(mode string) fsm.Pod {
			changed := pod
			changed.Details = &backend.Details{Labels: map[string]string{"mode": mode}}
			return changed
		}
		step := &labelled{ensure: func() { _ = n.Update(withMode("strict")) }}
		n.boot("v1", func(config *fsm.Config) {
			var err error
			config.Backend, config.Annotator, config.NoAnnotation = nil, nil, true
			config.Dataplane, err = n.kernel.StartPlans("v1", map[string][]backend.PartSpec{"": {{Name: "rules", Every: time.Hour}}}, map[string]backend.Step{"rules": step})
			n.must(err)
		})
		n.run()
		n.update(withMode("audit"))
		n.advance(11 * time.Second)
		if mode := step.value.Load(); mode != "strict" {
			n.t.Errorf("the step has %v", mode)
		}
	})
}
