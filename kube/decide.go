package kube

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/podenroll/podenroll/fsm"
)

// Decision is what [Config.Decide] makes of a pod.
type Decision struct {
	// Intent tells whether the pod should be enrolled. [fsm.Unknown], which is the zero value,
	// leaves it as it is. At the gate it counts like a namespace that is not known: see
	// [Enroller.Admit].
	Intent fsm.Intent
	// Plan names the plan of a wanted pod. Empty means the dataplane's default.
	Plan string
	// Reason may tell why the pod is unwanted, for the flight recorder.
	Reason string
}

// decider returns Decide, or Policy in its form.
func (c Config) decider() func(*corev1.Pod, *corev1.Namespace) Decision {
	if c.Decide != nil {
		return c.Decide
	}
	return func(pod *corev1.Pod, namespace *corev1.Namespace) Decision {
		if c.Policy(pod, namespace) {
			return Decision{Intent: fsm.Wanted}
		}
		return Decision{Intent: fsm.Unwanted}
	}
}

// Reconsider has the policy asked again about a pod, for when something else that it reads
// has changed. The UID is the pod's, or its mirror's; one that is not known is ignored. A
// gate that waits for a decision goes on once there is one.
//
// It returns at once, and the policy is asked on another goroutine. So it may be called
// at any time, under a lock that the policy takes, and from the policy itself.
func (e *Enroller) Reconsider(uid string) { e.questions.Add(question{uid: uid}) }

// ReconsiderAll is [Enroller.Reconsider] for every pod of the node.
func (e *Enroller) ReconsiderAll() { e.questions.Add(question{all: true}) }

// question is a call of Reconsider or ReconsiderAll. Equal ones that wait count as one.
type question struct {
	uid string
	all bool
}

// answerQuestions passes each question on to the source, until ctx ends.
func (e *Enroller) answerQuestions(ctx context.Context, intake *intake) {
	context.AfterFunc(ctx, e.questions.ShutDown)
	for {
		next, shutDown := e.questions.Get()
		if shutDown {
			return
		}
		intake.pass(func() { e.source.reconsider(next) })
		e.questions.Done(next)
	}
}

// reconsider drops a question that comes before sync, which asks about every pod.
func (s *source) reconsider(q question) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case !s.synced:
	case q.all:
		s.tellAll()
	case s.claims[q.uid] != nil || s.static[q.uid] != nil:
		s.tell(q.uid)
	default:
		for _, pod := range s.pods {
			if string(pod.UID) == q.uid {
				s.tell(kubeletUID(pod))
			}
		}
	}
}

// decide is the one place where a pod's intent is decided, whatever its phase.
func (s *source) decide(pod *corev1.Pod) Decision {
	switch namespace := s.namespaces[pod.Namespace]; {
	case pod.Spec.HostNetwork:
		return Decision{Intent: fsm.Unwanted}
	case namespace == nil:
		return Decision{}
	default:
		return s.askPolicy(pod, namespace)
	}
}

// askPolicy returns a decision that has a valid intent, and a plan only if that is Wanted.
func (s *source) askPolicy(pod *corev1.Pod, namespace *corev1.Namespace) Decision {
	decision := s.policy(pod, namespace)
	switch decision.Intent {
	case fsm.Wanted:
		return decision
	case fsm.Unwanted, fsm.Unknown:
		return Decision{Intent: decision.Intent, Reason: decision.Reason}
	}
	s.logger.Error("Config.Decide has returned an invalid Intent, which counts as unknown", "pod", identify(pod).String(), "intent", uint8(decision.Intent))
	return Decision{}
}

// awaitsPolicy reports whether a pod and its namespace are known, and the policy cannot decide.
func (s *source) awaitsPolicy(uid string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	pod := s.holder(uid)
	return s.synced && pod != nil && s.namespaces[pod.Namespace] != nil && s.decide(pod).Intent == fsm.Unknown
}
