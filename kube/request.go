package kube

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

// restClient returns the client under the typed core API, or nil if there is
// none, as in a fake clientset.
func restClient(client kubernetes.Interface) rest.Interface {
	raw := client.CoreV1().RESTClient()
	if concrete, ok := raw.(*rest.RESTClient); ok && concrete == nil {
		return nil
	}
	return raw
}

// requestError is a failed request, named like the permission that it needs.
//
// Its text ends up in logs, Events and recordings. The API server's own message
// can quote the whole pod, and an admission webhook's can say anything, so of a
// message only the parts that name the refuser are kept. errors.As still finds
// the original.
type requestError struct {
	request string
	err     error
}

func failed(request string, err error) error {
	if err == nil {
		return nil
	}
	return &requestError{request, err}
}

func (e *requestError) Unwrap() error { return e.err }

var (
	refuser   = regexp.MustCompile(`User "[^"]*" cannot [a-z]+ (?:resource|path) "[^"]*"|(?:admission|failed calling) webhook "[^"]*"|ValidatingAdmissionPolicy '[^']*'`)
	fieldPath = regexp.MustCompile(`^[A-Za-z.]+`) // up to a map's key, which may be a label's
)

func (e *requestError) Error() string {
	var answer apierrors.APIStatus
	if !errors.As(e.err, &answer) {
		return e.request + ": " + e.err.Error()
	}
	status := answer.Status()
	text := fmt.Sprintf("%s: %d %s", e.request, status.Code, http.StatusText(int(status.Code)))
	if who := refuser.FindString(status.Message); who != "" {
		return text + ": " + who
	}
	var fields []string
	for _, cause := range causes(status) {
		if field := fieldPath.FindString(cause.Field); field != "" {
			fields = append(fields, field)
		}
	}
	if len(fields) == 0 {
		return text
	}
	slices.Sort(fields)
	return text + ": invalid " + strings.Join(slices.Compact(fields), ", ")
}

func causes(status metav1.Status) []metav1.StatusCause {
	if status.Details == nil {
		return nil
	}
	return status.Details.Causes
}

// withTimeout gives a request the time of one call, on the machine's clock. The
// context has no deadline, which a rate limiter would refuse to wait for.
func (c Config) withTimeout(ctx context.Context, do func(context.Context) error) error {
	timeout := c.Machine.Settings.Timeout
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	timer := c.Machine.Clock.NewTimer(timeout)
	defer timer.Stop()
	expired := fmt.Errorf("no answer within %v: %w", timeout, context.DeadlineExceeded)
	go func() {
		select {
		case <-timer.C():
			cancel(expired)
		case <-ctx.Done():
		}
	}()
	err := do(ctx)
	if err != nil && errors.Is(context.Cause(ctx), expired) {
		return expired
	}
	return err
}
