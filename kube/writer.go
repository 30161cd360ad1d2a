package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/podenroll/podenroll/fsm"
)

// writer patches pods. Each call is one request, which can change no other
// object than the one with the pod's UID.
type writer struct {
	client    kubernetes.Interface
	manager   string
	mark      annotation
	viaStatus bool
}

var _ fsm.Annotator = (*writer)(nil)

type podPatch struct {
	Metadata metadataPatch `json:"metadata"`
	Status   *statusPatch  `json:"status,omitempty"`
}

type metadataPatch struct {
	// UID cannot change, so the server refuses the patch on any other object.
	UID         string             `json:"uid"`
	Annotations map[string]*string `json:"annotations,omitempty"`
}

type statusPatch struct {
	Conditions []conditionPatch `json:"conditions"`
}

type conditionPatch struct {
	Type               corev1.PodConditionType `json:"type"`
	Directive          string                  `json:"$patch,omitempty"`
	Status             corev1.ConditionStatus  `json:"status,omitempty"`
	Reason             string                  `json:"reason,omitempty"`
	LastTransitionTime *metav1.Time            `json:"lastTransitionTime,omitempty"`
}

func (w *writer) Annotate(ctx context.Context, pod fsm.Pod) (uint64, error) {
	return w.annotate(ctx, pod, &w.mark.value)
}

func (w *writer) Unannotate(ctx context.Context, pod fsm.Pod) (uint64, error) {
	if pod.Name == "" {
		return 0, nil // a static pod without a mirror, which has nothing to lose
	}
	return w.annotate(ctx, pod, nil)
}

func (w *writer) annotate(ctx context.Context, pod fsm.Pod, value *string) (uint64, error) {
	patch := podPatch{Metadata: metadataPatch{Annotations: map[string]*string{w.mark.key: value}}}
	return w.patch(ctx, pod, types.MergePatchType, w.viaStatus, patch)
}

// setCondition merges one condition into the pod's list, by its type.
func (w *writer) setCondition(ctx context.Context, pod fsm.Pod, condition conditionPatch) (uint64, error) {
	patch := podPatch{Status: &statusPatch{Conditions: []conditionPatch{condition}}}
	return w.patch(ctx, pod, types.StrategicMergePatchType, true, patch)
}

func (w *writer) patch(ctx context.Context, pod fsm.Pod, kind types.PatchType, viaStatus bool, patch podPatch) (uint64, error) {
	request, subresources := "patch pods", []string(nil)
	if viaStatus {
		request, subresources = "patch pods/status", []string{"status"}
	}
	patch.Metadata.UID = cmp.Or(pod.MirrorUID, pod.UID)
	// The server takes an empty UID as no guard at all.
	if patch.Metadata.UID == "" || pod.Namespace == "" || pod.Name == "" {
		return 0, failed(request, errors.New("the pod's UID, namespace or name is not known"))
	}
	body, err := json.Marshal(patch)
	if err != nil {
		return 0, failed(request, err)
	}

	options, result := metav1.PatchOptions{FieldManager: w.manager}, &corev1.Pod{}
	if raw := restClient(w.client); raw != nil {
		// The typed client would repeat a 429 or 503 ten times, behind the back of
		// the pod's backoff.
		err = raw.Patch(kind).Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource(subresources...).
			Param("fieldManager", options.FieldManager).Body(body).MaxRetries(0).Do(ctx).Into(result)
	} else {
		result, err = w.client.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, kind, body, options, subresources...)
	}
	switch {
	case err == nil:
		return versionOf(result), nil
	case isGone(err):
		return 0, fmt.Errorf("%s: %w", request, fsm.ErrPodGone)
	}
	return 0, failed(request, err)
}

// isGone reports whether a patch failed because its pod was deleted or replaced.
func isGone(err error) bool {
	var answer apierrors.APIStatus
	// A 404 that is not the API server's own, such as a proxy's, says nothing
	// about the pod.
	if !errors.As(err, &answer) || apierrors.IsUnexpectedServerError(err) {
		return false
	}
	status := answer.Status()
	if apierrors.IsNotFound(err) {
		return status.Details != nil && (status.Details.Kind == "pods" || status.Details.Kind == "namespaces")
	}
	return apierrors.IsInvalid(err) && slices.ContainsFunc(causes(status), func(c metav1.StatusCause) bool { return c.Field == "metadata.uid" })
}
