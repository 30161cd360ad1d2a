package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/retry"
)

// inMemory is a transport that hands each request to a handler.
type inMemory http.HandlerFunc

func (h inMemory) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	w.Header().Set("Content-Type", "application/json")
	h(w, r)
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	return w.Result(), nil
}

// clientFor returns a real clientset whose server is a function.
func clientFor(t *testing.T, server http.HandlerFunc) kubernetes.Interface {
	t.Helper()
	client, err := kubernetes.NewForConfig(&rest.Config{Host: "http://api.invalid", Transport: inMemory(server), QPS: -1})
	if err != nil {
		t.Fatal(err)
	}
	return client
}

// answer writes err as the API server would.
func answer(w http.ResponseWriter, err error) {
	status := err.(apierrors.APIStatus).Status()
	status.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
	if status.Details != nil && status.Details.RetryAfterSeconds > 0 {
		w.Header().Set("Retry-After", fmt.Sprint(status.Details.RetryAfterSeconds))
	}
	w.WriteHeader(int(status.Code))
	_ = json.NewEncoder(w).Encode(status)
}

var webPod = fsm.Pod{UID: "u1", Namespace: "shop", Name: "web"}

func TestWriterRequests(t *testing.T) {
	var got []string
	w := &writer{manager: "mydaemon", mark: annotation{"example.com/a~b", `"},"x":{"`}}
	w.client = clientFor(t, func(rw http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		got = append(got, fmt.Sprint(r.Method, " ", r.URL.RequestURI(), " ", r.Header.Get("Content-Type"), " ", string(body)))
		_, _ = fmt.Fprintf(rw, `{"apiVersion":"v1","kind":"Pod","metadata":{"resourceVersion":"%d"}}`, 40+len(got))
	})
	check := func(version uint64, err error) {
		t.Helper()
		if err != nil || version != uint64(40+len(got)) {
			t.Errorf("request %d returned %d, %v", len(got), version, err)
		}
	}
	static := webPod
	static.MirrorUID = "m1"

	check(w.Annotate(t.Context(), webPod))
	check(w.setCondition(t.Context(), webPod, conditionPatch{Type: gateType, Status: corev1.ConditionTrue}))
	w.viaStatus = true
	check(w.Unannotate(t.Context(), static))

	const path = "PATCH /api/v1/namespaces/shop/pods/web"
	want := []string{
		path + `?fieldManager=mydaemon application/merge-patch+json {"metadata":{"uid":"u1","annotations":{"example.com/a~b":"\"},\"x\":{\""}}}`,
		path + `/status?fieldManager=mydaemon application/strategic-merge-patch+json {"metadata":{"uid":"u1"},"status":{"conditions":[{"type":"example.com/attached","status":"True"}]}}`,
		path + `/status?fieldManager=mydaemon application/merge-patch+json {"metadata":{"uid":"m1","annotations":{"example.com/a~b":null}}}`,
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestWriterNeverPatchesUnguarded(t *testing.T) {
	w := &writer{client: clientFor(t, func(_ http.ResponseWriter, r *http.Request) { t.Errorf("sent %s", r.URL) })}
	for _, pod := range []fsm.Pod{
		{Namespace: "shop", Name: "web"}, {UID: "u1", Name: "web"}, {UID: "u1", Namespace: "shop"},
		{UID: "u1", Namespace: "shop", Name: "../secrets/x"}, {UID: "u1", Namespace: "..", Name: "web"},
	} {
		if _, err := w.Annotate(t.Context(), pod); err == nil || errors.Is(err, fsm.ErrPodGone) {
			t.Errorf("%+v: %v", pod, err)
		}
	}
}

func TestWriterAnswers(t *testing.T) {
	pods, kind := schema.GroupResource{Resource: "pods"}, schema.GroupKind{Kind: "Pod"}
	invalid := func(errs ...*field.Error) error { return apierrors.NewInvalid(kind, "web", errs) }
	status := func(err error) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { answer(w, err) }
	}
	plain := func(code int) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Retry-After", "3")
			http.Error(w, "hunter2", code)
		}
	}
	const gone = "the pod no longer exists"
	for _, test := range []struct {
		server http.HandlerFunc
		text   string
		class  retry.Class
		after  time.Duration
	}{
		{status(apierrors.NewNotFound(pods, "web")), gone, retry.Unclassified, 0},
		{status(apierrors.NewNotFound(schema.GroupResource{Resource: "namespaces"}, "shop")), gone, retry.Unclassified, 0},
		{status(invalid(field.Invalid(field.NewPath("metadata", "uid"), "u1", "field is immutable"))), gone, retry.Unclassified, 0},
		{plain(http.StatusNotFound), "404 Not Found", retry.Unclassified, 0},
		{plain(http.StatusTooManyRequests), "429 Too Many Requests", retry.Transient, 3 * time.Second},
		{plain(http.StatusServiceUnavailable), "503 Service Unavailable", retry.Transient, 3 * time.Second},
		{status(apierrors.NewTooManyRequests("hunter2", 7)), "429 Too Many Requests", retry.Transient, 7 * time.Second},
		{status(apierrors.NewConflict(pods, "web", errors.New("hunter2"))), "409 Conflict", retry.Transient, 0},
		{status(forbidden("patch", "pods")), `403 Forbidden: User "daemon" cannot patch resource "pods"`, retry.Permanent, 0},
		{
			status(apierrors.NewForbidden(pods, "web", errors.New(`admission webhook "guard.example.com" denied the request: label team=hunter2`))),
			`403 Forbidden: admission webhook "guard.example.com"`, retry.Permanent, 0,
		},
		{
			status(invalid(field.Forbidden(field.NewPath("spec"), "PASSWORD=hunter2"), field.Invalid(field.NewPath("metadata", "labels").Key("hunter2"), "hunter2", ""))),
			"422 Unprocessable Entity: invalid metadata.labels, spec", retry.Unclassified, 0,
		},
	} {
		requests := 0
		w := &writer{client: clientFor(t, func(w http.ResponseWriter, r *http.Request) { requests++; test.server(w, r) })}
		_, err := w.Annotate(t.Context(), webPod)
		class, after := Classify(err)
		if fmt.Sprint(err) != "patch pods: "+test.text || errors.Is(err, fsm.ErrPodGone) != (test.text == gone) || class != test.class || after != test.after || requests != 1 {
			t.Errorf("%d requests, then %q, %s, %v; want 1, then %q, %s, %v", requests, err, class, after, test.text, test.class, test.after)
		}
	}
}

func TestWriterStopsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	w := &writer{client: clientFor(t, func(_ http.ResponseWriter, r *http.Request) { cancel(); <-r.Context().Done() })}
	if _, err := w.Annotate(ctx, webPod); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestStaleUIDIsNoFailure(t *testing.T) {
	inCluster(t, func(c *cluster) {
		c.start("v1")
		successor := newPod("plain", "web")
		c.put(podsResource, successor)
		// The cache still shows a predecessor, which is wanted.
		old := c.addPod("on", "other")
		old.Namespace, old.Name, old.UID, old.Labels = "plain", "web", "old-uid", optIn
		c.must(c.kernel.DestroySandbox("other-uid"))
		_, err := c.kernel.CreateSandbox("old-uid", identify(old).IPs, 1)
		c.must(err)
		patches := c.patchCount()
		handler(c.enroller.source.setPod).OnAdd(old, false)
		c.advance(0)
		if s := c.status(old); !s.Deleted || s.Err != nil || c.patchCount() != patches+1 {
			c.Errorf("after %d patches: %+v, want one and a deleted pod", c.patchCount()-patches, s)
		}
		c.wantClean(successor)
	})
}

func TestOwnClassifierGoesFirst(t *testing.T) {
	classify := orClassify(func(err error) (retry.Class, time.Duration) {
		if strings.Contains(err.Error(), "secrets") {
			return retry.Transient, time.Minute
		}
		return retry.Unclassified, 0
	})
	if class, after := classify(forbidden("get", "secrets")); class != retry.Transient || after != time.Minute {
		t.Errorf("its own verdict became %s, %v", class, after)
	}
	if class, _ := classify(forbidden("get", "pods")); class != retry.Permanent {
		t.Errorf("what it left open became %s", class)
	}
}
