package recorded

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/utils/ptr"

	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/retry"
)

// v010Machine works out what a recording of v0.1.0 leaves out: each transition's
// reason, wait and error, and each pod's facts.
//
// It decides nothing. Calls and transitions come from the entries, and it keeps
// just enough of what that release kept to tell why they happened. The v010 files
// describe a release, so they do not change when package fsm does.
type v010Machine struct {
	policy       retry.Policy
	timeout      time.Duration
	uninstalling bool

	pods  map[string]*v010Pod
	names map[podName]*v010Pod
	calls map[uint64]*v010Call
	// byStart has the calls that may yet time out, oldest first.
	byStart []*v010Call

	// Of the entry in progress:
	now      time.Duration
	draws    []float64 // the random numbers not used yet
	restarts map[*v010Pod]string
	drifts   map[*v010Pod]string
	failures map[*v010Pod]v010Failure
}

type podName struct{ namespace, name string }

func newV010Machine(s *coreSnapshot) *v010Machine {
	m := &v010Machine{
		policy: retry.Policy{
			Initial: time.Duration(s.Initial), Factor: s.Factor, Fast: s.Fast, Period: time.Duration(s.Period), Jitter: s.Jitter,
		},
		timeout:      time.Duration(s.Timeout),
		uninstalling: s.Uninstalling,
		pods:         map[string]*v010Pod{},
		names:        map[podName]*v010Pod{},
		calls:        map[uint64]*v010Call{},
	}
	if s.ListCall != nil {
		m.addCall(&v010Call{storedCall: *s.ListCall})
	}
	return m
}

// explain fills in the fields that a later recorder would have stored. The entry
// is about the pod with the given UID, or about none if that is empty.
func (m *v010Machine) explain(e *entry, uid string) {
	m.now = time.Duration(e.At)
	m.draws = e.Draws
	m.restarts = map[*v010Pod]string{}
	m.drifts = map[*v010Pod]string{}
	m.failures = map[*v010Pod]v010Failure{}
	if p := m.pods[uid]; p != nil && e.Seen != 0 {
		p.Version = e.Seen
	}

	m.takeInput(e)
	involved := []string{uid}
	for i := range e.Then {
		m.explainTransition(e, &e.Then[i])
		involved = append(involved, e.Then[i].UID)
	}
	for _, uid := range involved {
		if p := m.pods[uid]; p != nil {
			e.Facts = append(e.Facts, storedFacts{UID: uid, Enforced: p.enforced, Annotated: p.Annotated && !p.absent()})
			m.forgetIfDone(p)
		}
	}
}

func (m *v010Machine) takeInput(e *entry) {
	switch e.Do {
	case "pod":
		m.restore(&e.Pod, &e.State)
	case "update":
		m.update(&e.Pod)
	case "enroll":
		m.enroll(&e.Pod)
	case "delete":
		m.delete(m.pod(e.UID))
	case "retry":
		m.pod(e.UID).failures = 0
	case "uninstall":
		m.uninstall()
	case "tick":
		m.expireCalls()
	case "next":
		m.beginCall(e)
	case "result":
		m.endCall(e)
	}
}

// pod returns the pod with a UID, which is new if the machine held none.
func (m *v010Machine) pod(uid string) *v010Pod {
	if m.pods[uid] == nil {
		m.pods[uid] = &v010Pod{storedPod: storedPod{UID: uid}}
	}
	return m.pods[uid]
}

// forgetIfDone drops a pod that is gone and has nothing left. Its UID may come
// back, and then starts afresh.
func (m *v010Machine) forgetIfDone(p *v010Pod) {
	idle := p.state == fsm.Unmanaged && !p.owned && p.backendCall == nil && p.write == nil
	if idle && (p.deleted || p.gone && !p.reported) {
		delete(m.pods, p.UID)
	}
}

func (m *v010Machine) restore(stored *storedPod, s *podSnapshot) {
	has := func(flag string) bool { return slices.Contains(s.Flags, flag) }
	p := &v010Pod{
		storedPod: *stored, state: s.Is, added: s.Added, cookie: s.Cookie, failures: s.Failures,
		reported: has("reported"), deleted: has("deleted"), gone: has("gone"), orphan: has("orphan"),
		enforced: has("enforced"), owned: has("owned"), fallingBack: s.Step == "resolveReported",
	}
	if since, ok := s.Times["steady"]; ok {
		p.steadySince = ptr.To(time.Duration(since))
	}
	m.pods[p.UID] = p
	if p.reported && !p.deleted {
		m.claimName(p)
	}
	for _, stored := range s.Calls {
		call := &v010Call{storedCall: stored, pod: p, mirror: p.MirrorUID, abandoned: cmp.Or(s.Step, "idle") == "idle"}
		if stored.OldMirror {
			call.mirror += " before"
		}
		m.addCall(call)
	}
}
