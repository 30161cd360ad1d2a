package kube

import (
	"errors"
	"io"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/podenroll/podenroll/retry"
)

// Classify is a [retry.Classifier] for the errors of client-go.
//
// Forbidden and Unauthorized are permanent. Transient are 5xx answers, timeouts,
// conflicts, expired versions, 429 with its retry-after, lost connections, and
// client-go's own throttling. Any other error, and one given to [retry.Mark],
// has the class that [retry.Classify] gives it. Wrapping changes nothing, and
// joined errors are permanent if one of them is.
func Classify(err error) (retry.Class, time.Duration) {
	for link := err; link != nil && reflect.TypeOf(link) != markType; link = errors.Unwrap(link) {
		switch e := link.(type) { //nolint:errorlint // walks the chain itself, to stop at the outermost mark or join
		case apierrors.APIStatus:
			return classifyStatus(link, int(e.Status().Code))
		case interface{ Unwrap() []error }:
			return classifyJoined(e.Unwrap())
		}
		if errors.Unwrap(link) == nil && isUntypedTransient(err) {
			return retry.Transient, 0
		}
	}
	return retry.Classify(err)
}

var markType = reflect.TypeOf(retry.Mark(io.EOF, retry.Transient, 0))

func classifyStatus(err error, code int) (retry.Class, time.Duration) {
	switch {
	case apierrors.IsForbidden(err), apierrors.IsUnauthorized(err):
		return retry.Permanent, 0
	case code >= http.StatusInternalServerError, code == http.StatusRequestTimeout,
		apierrors.IsTooManyRequests(err), apierrors.IsConflict(err), apierrors.IsResourceExpired(err):
		seconds, _ := apierrors.SuggestsClientDelay(err)
		return retry.Transient, time.Duration(max(seconds, 0)) * time.Second
	}
	return retry.Unclassified, 0
}

func classifyJoined(errs []error) (retry.Class, time.Duration) {
	marked := make([]error, len(errs))
	for i, err := range errs {
		class, after := Classify(err)
		marked[i] = retry.Mark(err, class, after)
	}
	return retry.Classify(errors.Join(marked...))
}

// untypedTransient has the transient errors that client-go, net/http and the
// HTTP/2 transport export no type or value for.
var untypedTransient = []string{
	"client rate limiter Wait returned an error",
	"http2: client connection lost",
	"http2: client connection force closed",
	"http2: server sent GOAWAY",
	"http2: Transport received Server's graceful shutdown GOAWAY",
	"stream error: stream ID",
	"http: server closed idle connection",
	"http: can't write HTTP request on broken connection",
	"use of closed network connection",
}

func isUntypedTransient(err error) bool {
	text := err.Error()
	return slices.ContainsFunc(untypedTransient, func(known string) bool { return strings.Contains(text, known) })
}
