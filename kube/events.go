package kube

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"

	"github.com/podenroll/podenroll/fsm"
)

const (
	reasonFailed      = "EnrollmentFailed"
	reasonRecovered   = "EnrollmentRecovered"
	reasonUngated     = "StartedWithoutGate"
	reasonNoAddress   = "NoPodIP"
	reasonSkipped     = "EnrollmentSkipped"
	reasonDoubtful    = "EnforcementDoubtful"
	reasonSkipsOthers = "OtherProgramsSkipped"

	// maxMessage is the longest note that the events.k8s.io API takes.
	maxMessage = 1024
)

// events turns the machine's notices into Kubernetes Events. They are sent one
// at a time, so they take little of the client's rate limit from annotations.
type events struct{ recorder record.EventRecorder }

// startEvents returns events that are sent until ctx ends.
func (c Config) startEvents(ctx context.Context) *events {
	broadcaster := record.NewBroadcaster(record.WithContext(ctx))
	broadcaster.StartRecordingToSink(&typedcorev1.EventSinkImpl{Interface: c.Client.CoreV1().Events(metav1.NamespaceAll)})
	return &events{broadcaster.NewRecorder(scheme.Scheme, corev1.EventSource{Component: c.Component, Host: c.Node})}
}

// referenceTo names a pod by its kubelet UID, by which kubectl describe looks for a
// static pod's Events.
func referenceTo(pod fsm.Pod) *corev1.ObjectReference {
	return &corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: types.UID(pod.UID)}
}

func (e *events) notice(n fsm.Notice) {
	if n.Pod.Name == "" {
		return // about a plan or leftovers, which have no pod to describe
	}
	pod := referenceTo(n.Pod)
	switch n.Kind {
	// Events expire, by default after an hour, so the hourly summary renews them.
	case fsm.NoticeFailing, fsm.NoticeStillFailing:
		e.warn(pod, reasonFailed, fmt.Sprintf("%s failed, and will be retried: %v", n.Op, n.Err))
	case fsm.NoticeDoubtful:
		e.warn(pod, reasonDoubtful, "The programs are attached, but packets could get past them: "+n.Reason)
	case fsm.NoticeSkipsOthers:
		e.warn(pod, reasonSkipsOthers, "Another program, perhaps the CNI's, may miss packets: "+n.Reason)
	case fsm.NoticeRecovered:
		e.recorder.Event(pod, corev1.EventTypeNormal, reasonRecovered, "The earlier failure has ended")
	default:
	}
}

func (e *events) warn(pod *corev1.ObjectReference, reason, message string) {
	e.recorder.Event(pod, corev1.EventTypeWarning, reason, strings.ToValidUTF8(message[:min(len(message), maxMessage)], ""))
}
