package kube

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm"
)

// sink is the side of a [fsm.Machine] that takes events.
type sink interface {
	Update(fsm.Pod) error
	Enroll(context.Context, fsm.Pod) error
	Delete(uid string)
	Synced()
	Status(uid string) (fsm.Status, bool)
}

// source turns pods and namespaces into the machine's events.
//
// It never reads an informer's store. The two informers deliver on separate
// goroutines, and their stores run ahead of their handlers:
//  1. A pod changes twice. Its store has version 2, and its handler neither.
//  2. The namespace's handler would read version 2 there, and tell the machine.
//  3. The pod's handler delivers version 1, and the machine would go back to it.
//
// So the source remembers what it was handed, and decides and tells the machine
// under one lock. That keeps each pod's updates in order.
type source struct {
	node    string
	policy  func(*corev1.Pod, *corev1.Namespace) Decision
	mark    annotation
	machine sink
	logger  *slog.Logger
	// policyReadsSpec tells that the policy may need more of a pod than a runtime tells.
	policyReadsSpec bool
	// withDetails tells that the dataplane may have steps, which read a pod's details.
	withDetails bool
	// onPod, if set, is handed the holder of each UID that the machine has just
	// been told of, or nil if there is none. It runs under mu.
	onPod func(uid string, pod *corev1.Pod)
	// audit is nil without Config.Gated.
	audit *audit
	// explainer is nil without the flight recorder.
	explainer *explainer

	mu         sync.Mutex
	pods       map[cache.ObjectName]*corev1.Pod
	claims     map[string][]cache.ObjectName // by kubelet UID
	namespaces map[string]*corev1.Namespace
	static     map[string]*staticRecord // by kubelet UID
	// Until synced the machine is told nothing, since half a list can give the
	// wrong holder.
	synced  bool
	changed chan struct{} // closed at the next event; nil if nobody waits
}

func newSource(config Config, mark annotation, machine sink) *source {
	return &source{
		node: config.Node, policy: config.decider(), mark: mark, machine: machine, logger: config.Machine.Logger,
		pods: map[cache.ObjectName]*corev1.Pod{}, claims: map[string][]cache.ObjectName{}, namespaces: map[string]*corev1.Namespace{},
		static: map[string]*staticRecord{}, policyReadsSpec: config.Pods != nil, withDetails: config.Machine.Dataplane != nil,
	}
}

// setPod takes the pod that has a name now, or nil if none has.
func (s *source) setPod(name cache.ObjectName, pod *corev1.Pod) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if pod != nil && pod.Spec.NodeName != s.node {
		pod = nil
	}
	if old := s.pods[name]; old != nil && (pod == nil || kubeletUID(pod) != kubeletUID(old)) {
		uid := kubeletUID(old)
		delete(s.pods, name)
		s.dropClaim(uid, name)
		s.tell(uid)
	}
	if pod == nil {
		return
	}
	uid := kubeletUID(pod)
	if s.pods[name] == nil {
		s.claims[uid] = append(s.claims[uid], name)
	}
	s.pods[name] = pod
	s.tell(uid)
}

func (s *source) dropClaim(uid string, name cache.ObjectName) {
	s.claims[uid] = slices.DeleteFunc(s.claims[uid], func(n cache.ObjectName) bool { return n == name })
	if len(s.claims[uid]) == 0 {
		delete(s.claims, uid)
	}
}

// setNamespace takes the namespace that has a name now, or nil if none has.
func (s *source) setNamespace(name string, namespace *corev1.Namespace) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if namespace == nil {
		delete(s.namespaces, name)
	} else {
		s.namespaces[name] = namespace
	}
	if !s.synced {
		return
	}
	for key, pod := range s.pods {
		if key.Namespace == name {
			s.tell(kubeletUID(pod))
		}
	}
	s.tellStatic()
}

// sync declares that every pod and namespace has been set.
func (s *source) sync() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.synced = true
	s.tellAll()
	s.machine.Synced()
	if s.audit != nil {
		s.audit.synced()
	}
	s.announceChange()
}

func (s *source) tellAll() {
	for _, uid := range slices.Sorted(maps.Keys(s.claims)) {
		s.tell(uid)
	}
	s.tellStatic()
}

// tellStatic is for when the policy may decide otherwise about pods without a mirror.
func (s *source) tellStatic() {
	for uid, record := range s.static {
		if s.holder(uid) == nil {
			s.tellMirrorless(record)
		}
	}
}

// retell tells the machine once more how a pod stands, after an Enroll for it.
func (s *source) retell(enrolled *fsm.Pod) {
	s.mu.Lock()
	defer s.mu.Unlock()
	// A pod without a mirror is told of only if that Enroll was out of date, since the
	// telling refuses all who wait for it.
	if record := s.static[enrolled.UID]; record != nil && record.outdates(enrolled) {
		record.mirrorless = false
	}
	s.tell(enrolled.UID)
}

func (s *source) tell(uid string) {
	if !s.synced {
		return
	}
	pod, record := s.holder(uid), s.static[uid]
	var told fsm.Pod
	switch {
	case pod != nil:
		var decision Decision
		if !isFinished(pod) || record != nil {
			decision = s.decide(pod)
		}
		if record != nil {
			s.takeMirror(record, pod, decision)
		}
		told = s.describe(pod, decision)
		s.update(told)
		if s.explainer != nil && !told.Finished {
			s.explainer.take(uid, pod, s.namespaces[pod.Namespace], decision)
		}
	case record != nil:
		s.tellMirrorless(record)
	default:
		s.machine.Delete(uid)
	}
	if s.explainer != nil && pod == nil {
		delete(s.explainer.last, uid)
	}
	if s.onPod != nil {
		s.onPod(uid, pod)
	}
	if s.audit != nil {
		s.audit.setPod(uid, pod, s.selectionOf(pod, &told))
	}
	s.announceChange()
}

func (s *source) update(pod fsm.Pod) {
	if err := s.machine.Update(pod); err != nil {
		s.logger.Error("ignoring a pod", "error", err)
	}
}

// holder returns the pod that a kubelet UID stands for, or nil.
//
// Whoever may create pods can make one that calls itself the mirror of any UID,
// and opt that one out. So a pod's own UID beats a mirror's claim, and an older
// mirror beats a newer one. Once the runtime has named the pod, only a mirror of that
// name counts.
func (s *source) holder(uid string) *corev1.Pod {
	var oldest *corev1.Pod
	for _, name := range s.claims[uid] {
		pod := s.pods[name]
		if !isMirror(pod) {
			return pod
		}
		if record := s.static[uid]; record != nil && !record.mayBeMirror(name) {
			continue
		}
		if oldest == nil || pod.CreationTimestamp.Before(&oldest.CreationTimestamp) {
			oldest = pod
		}
	}
	return oldest
}

// describeStarting returns a pod as the machine is told of it for an ADD, whatever its phase.
func (s *source) describeStarting(pod *corev1.Pod, decision Decision) fsm.Pod {
	out := identify(pod)
	out.Finished = false
	out.Intent, out.Plan = decision.Intent, decision.Plan
	out.Details = s.detailsOf(pod)
	return out
}

// detailsOf shares the pod's maps, which nobody changes.
func (s *source) detailsOf(pod *corev1.Pod) *backend.Details {
	if !s.withDetails {
		return nil
	}
	return &backend.Details{ServiceAccount: pod.Spec.ServiceAccountName, Labels: pod.Labels, Annotations: pod.Annotations}
}

// describe returns a pod as the machine is told of it in an update.
func (s *source) describe(pod *corev1.Pod, decision Decision) fsm.Pod {
	out := s.describeStarting(pod, decision)
	if isFinished(pod) {
		out.Finished, out.Intent, out.Plan = true, fsm.Unwanted, ""
	}
	// Another value is one to overwrite on a wanted pod, and to remove elsewhere.
	value, present := pod.Annotations[s.mark.key]
	out.Annotated = present && (value == s.mark.value || out.Intent == fsm.Unwanted)
	return out
}

// selectionOf returns what the policy makes of a pod, which may be nil, whatever its phase.
func (s *source) selectionOf(pod *corev1.Pod, told *fsm.Pod) selection {
	if pod == nil || s.namespaces[pod.Namespace] == nil {
		return undecided
	}
	intent := told.Intent
	if told.Finished || pod.Spec.HostNetwork {
		asIfOrdinary := *pod
		asIfOrdinary.Spec.HostNetwork = false
		intent = s.decide(&asIfOrdinary).Intent
	}
	switch {
	case intent == fsm.Unknown:
		return undecided
	case intent == fsm.Unwanted:
		return notSelected
	case pod.Spec.HostNetwork:
		return selectedOnHost
	}
	return selectedAndWanted
}

// lookup returns how a pod stands for a CNI ADD; its intent is unknown if the pod is.
//
// An ADD shows that the pod is starting, whatever its phase says: the kubelet
// starts a static pod again while its mirror is still Failed.
func (s *source) lookup(uid string) fsm.Pod {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.starting(uid)
}

func (s *source) starting(uid string) fsm.Pod {
	pod := s.holder(uid)
	if pod == nil || !s.synced {
		return fsm.Pod{}
	}
	return s.describeStarting(pod, s.decide(pod))
}

// list returns the pods that the machine has been told of.
func (s *source) list() []*corev1.Pod {
	s.mu.Lock()
	defer s.mu.Unlock()
	var pods []*corev1.Pod
	if s.synced {
		pods = make([]*corev1.Pod, 0, len(s.claims))
		for uid := range s.claims {
			if pod := s.holder(uid); pod != nil {
				pods = append(pods, pod)
			}
		}
	}
	return pods
}

// nextChange returns a channel that is closed once a lookup may give another answer.
func (s *source) nextChange() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.changed == nil {
		s.changed = make(chan struct{})
	}
	return s.changed
}

func (s *source) announceChange() {
	if s.changed != nil {
		close(s.changed)
		s.changed = nil
	}
}
