package replay

import (
	"context"
	"fmt"

	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/replay/internal/cluster"
	"github.com/podenroll/podenroll/replay/internal/oracle"
)

// This file plays the program around the machine: it hands it the cluster's events,
// and takes its writes to the API server.

// host is the way from the cluster to the daemon.
type host struct {
	paused bool
	outbox []message
}

func (p *player) watch(s *Step) { p.paused = s.What == "paused" }

// watching reports whether events reach the daemon.
func (p *player) watching() bool { return p.daemon != nil && p.synced && !p.paused }

func (p *player) post(m message) {
	if p.daemon != nil {
		p.outbox = append(p.outbox, m)
	}
}

func (p *player) postUpdate(pod *cluster.Pod, object fsm.Pod) {
	m := message{kind: messageUpdate, pod: pod, object: object}
	if object.IPs != nil {
		m.sandbox = pod.Shown
	}
	p.post(m)
}

// postChanges posts the latest version of each pod that has changed.
func (p *player) postChanges() {
	p.cluster.DrainWatch(p.oracle.Reported, func(pod *cluster.Pod) {
		if pod.Deleted {
			p.post(message{kind: messageDelete, pod: pod, object: pod.Object})
		} else {
			p.postUpdate(pod, pod.Object)
		}
	})
}

// deliver hands the daemon what was posted, and what the watch has.
func (p *player) deliver() {
	if p.watching() {
		p.postChanges()
	}
	for rest := p.outbox; len(rest) > 0 && p.daemon != nil; {
		// While a call hangs, one pod's event can free a worker for another pod, so
		// the order in which they arrive would matter to the oracle.
		batch := rest
		if p.inFlight > 0 {
			batch = rest[:1]
		}
		rest = rest[len(batch):]
		for i := range batch {
			p.remember(&batch[i])
			p.tellOracle(&batch[i])
		}
		p.daemon.send(batch)
		p.absorb()
		p.collect()
	}
	p.outbox = p.outbox[:0]
}

func (p *player) tellOracle(m *message) {
	switch m.kind {
	case messageUpdate:
		p.oracle.ToldUpdate(m.pod, &m.object, m.sandbox)
	case messageDelete:
		p.oracle.ToldDelete(m.pod)
	case messageEnroll:
		p.oracle.ToldAdd(m.pod, &m.object, m.sandbox)
	case messageRetry:
		p.oracle.ToldRetry(m.pod)
	case messageHint:
		p.oracle.ToldHint(m.pod)
	case messageLost:
		p.oracle.ToldLost(m.pod, m.part)
	case messageSynced:
		p.oracle.ToldSynced()
	case messageUninstall:
		p.oracle.ToldUninstall()
	}
}

// absorb takes in what the daemon has to tell.
func (p *player) absorb() {
	out, err := p.daemon.drain()
	if err != nil {
		p.violated(lifecycle, err.Error())
	}
	for _, ended := range out.Sessions {
		ended.Close()
	}
	for _, id := range out.Expired {
		p.expire(id)
	}
	for i := range out.Transitions {
		t := &out.Transitions[i]
		if pod := p.requirePod(t.Pod.UID); pod != nil {
			p.emit(pod, transitionEvent(t, epoch))
			p.oracle.Transition(pod.Pod, t)
		}
	}
	for i := range out.Notices {
		if pod := p.cluster.ByUID(out.Notices[i].Pod.UID); pod != nil {
			p.oracle.Notice(pod, &out.Notices[i])
		}
		if n := &out.Notices[i]; n.Kind == fsm.NoticePlanUnused {
			p.unused = append(p.unused, n.Plan)
			p.oracle.PlanUnused(n.Plan)
		} else if n.Kind == fsm.NoticeWould {
			p.emit(p.requirePod(n.Pod.UID), Event{Kind: EventWould, Reason: n.Reason})
		}
	}
	for i := range out.Answers {
		if pod := p.requirePod(out.Answers[i].Pod.UID); pod != nil {
			p.takeAnswer(pod, &out.Answers[i])
		}
	}
	p.oracle.OutputEnded()
}

func (p *player) takeAnswer(pod *pod, a *fsm.Answer) {
	if p.oracle.IsForLastAdd(pod.Pod, a) {
		pod.answer = answerRefused
		if a.Err == nil {
			pod.answer = answerEnforced
		}
	}
	p.oracle.Answer(pod.Pod, a)
	p.takeGateAnswer(pod, a)
}

// requirePod returns the pod that the daemon speaks of. If there is none, the play
// fails.
func (p *player) requirePod(uid string) *pod {
	pod := p.pod(p.cluster.ByUID(uid))
	if pod == nil {
		p.violated(oracle.NotOursUntouched, fmt.Sprintf("the machine acts on %q, which is the UID of no pod", uid))
	}
	return pod
}

// annotator is the daemon's way to the API server.
type annotator struct{ player *player }

func (a annotator) Annotate(_ context.Context, pod fsm.Pod) (uint64, error) {
	return a.write(pod, true)
}

func (a annotator) Unannotate(_ context.Context, pod fsm.Pod) (uint64, error) {
	return a.write(pod, false)
}

func (a annotator) write(target fsm.Pod, annotated bool) (uint64, error) {
	pod, err := a.player.cluster.Patch(target, annotated)
	if err != nil {
		return 0, err
	}
	a.player.tellFacts(a.player.pod(pod))
	return pod.Object.Version, nil
}
