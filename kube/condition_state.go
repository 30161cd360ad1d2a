package kube

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/internal/backoff"
	"github.com/podenroll/podenroll/retry"
)

// conditionFor returns what a pod's condition should be, given what it is. An
// empty status stands for no condition.
func conditionFor(s fsm.Status, current corev1.ConditionStatus) corev1.ConditionStatus {
	switch {
	case s.Pod.Intent == fsm.Unwanted:
		return ""
	case s.Pod.Intent == fsm.Unknown:
		return current
	case s.Protected, s.Presumed && current == corev1.ConditionTrue:
		return corev1.ConditionTrue
	case s.Err != nil, current == corev1.ConditionTrue:
		return corev1.ConditionFalse
	}
	return current // a new pod needs no write to be unready
}

// conditionState is what is known of one API object's condition, and when it may be written.
type conditionState struct {
	pod  *corev1.Pod // as the informer last delivered it
	gone bool        // a write found the object deleted or replaced

	// written is what the last good write set, and version the object's after it.
	written corev1.ConditionStatus
	version uint64

	// attempts counts the writes of goal in close succession, good ones too, so
	// that a fight with another writer slows down as failures do.
	goal      corev1.ConditionStatus
	attempts  backoff.Backoff
	retryAt   time.Time // never before heldUntil
	heldUntil time.Time // the server's retry-after, which outlasts a change of goal
	failing   bool      // the last write failed
}

// current returns the condition's status on the API server, as far as is known.
func (s *conditionState) current(kind corev1.PodConditionType) corev1.ConditionStatus {
	if versionOf(s.pod) < s.version {
		return s.written // the informer has not seen our write yet
	}
	return conditionOf(s.pod, kind)
}

func (s *conditionState) priority(kind corev1.PodConditionType) priority {
	isTrue := s.current(kind) == corev1.ConditionTrue
	switch {
	case isTrue && s.failing:
		return saysTrueAndFailing
	case isTrue:
		return saysTrue
	case s.failing:
		return notTrueAndFailing
	}
	return notTrue
}

// setGoal ends the backoff if the goal is a new one.
func (s *conditionState) setGoal(goal corev1.ConditionStatus) {
	if goal == s.goal {
		return
	}
	s.goal = goal
	s.attempts.Reset()
	s.retryAt = s.heldUntil
}

// beginWrite forgets the earlier attempts if the last one worked and has held for
// a period.
func (s *conditionState) beginWrite(now time.Time, policy retry.Policy) {
	if !s.failing && now.Sub(s.retryAt) >= policy.Period {
		s.attempts.Reset()
	}
}

// wrote takes a good write of the goal.
func (s *conditionState) wrote(version uint64, now time.Time, policy retry.Policy, random float64) {
	s.written, s.version = s.goal, version
	s.failing = false
	s.retryAt = now.Add(s.attempts.Next(policy, backoff.Failure{}, random))
}

// failed takes a write that failed.
func (s *conditionState) failed(failure backoff.Failure, now time.Time, policy retry.Policy, random float64) {
	s.failing = true
	s.heldUntil = now.Add(failure.RetryAfter)
	s.retryAt = now.Add(s.attempts.Next(policy, failure, random))
}
