package kube

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"syscall"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/podenroll/podenroll/retry"
)

func TestClassify(t *testing.T) {
	pods, denied := schema.GroupResource{Resource: "pods"}, forbidden("list", "pods")
	transport := func(err error) error { return &url.Error{Op: "Patch", URL: "https://api.invalid", Err: err} }
	for _, test := range []struct {
		err   error
		class retry.Class
		after time.Duration
	}{
		{denied, retry.Permanent, 0},
		{apierrors.NewUnauthorized(""), retry.Permanent, 0},
		{syscall.EPERM, retry.Permanent, 0},

		{apierrors.NewInternalError(errors.New("etcd")), retry.Transient, 0},
		{apierrors.NewServiceUnavailable(""), retry.Transient, 0},
		{apierrors.NewGenericServerResponse(http.StatusBadGateway, "GET", pods, "", "", 0, true), retry.Transient, 0},
		{apierrors.NewGenericServerResponse(http.StatusRequestTimeout, "GET", pods, "", "", 0, true), retry.Transient, 0},
		{apierrors.NewTimeoutError("", 2), retry.Transient, 2 * time.Second},
		{apierrors.NewServerTimeout(pods, "list", 3), retry.Transient, 3 * time.Second},
		{apierrors.NewTooManyRequests("", 40), retry.Transient, 40 * time.Second},
		{apierrors.NewTooManyRequests("", -1), retry.Transient, 0},
		{apierrors.NewConflict(pods, "web", io.EOF), retry.Transient, 0},
		{apierrors.NewResourceExpired(""), retry.Transient, 0},
		{transport(context.DeadlineExceeded), retry.Transient, 0},
		{transport(io.ErrUnexpectedEOF), retry.Transient, 0},
		{transport(&net.OpError{Op: "dial", Err: &net.DNSError{IsTemporary: true}}), retry.Transient, 0},
		{transport(errors.New("http2: client connection lost")), retry.Transient, 0},
		{transport(errors.New("http2: server sent GOAWAY and closed the connection; LastStreamID=5")), retry.Transient, 0},

		{transport(&net.OpError{Op: "dial", Err: &net.DNSError{IsNotFound: true}}), retry.Unclassified, 0},
		{apierrors.NewNotFound(pods, "web"), retry.Unclassified, 0},
		{apierrors.NewAlreadyExists(pods, "web"), retry.Unclassified, 0},
		{apierrors.NewBadRequest("http2: client connection lost"), retry.Unclassified, 0},
		{context.Canceled, retry.Unclassified, 0},

		{retry.Mark(denied, retry.Transient, time.Second), retry.Transient, time.Second},
		{retry.Mark(errors.Join(io.EOF, denied), retry.Transient, 0), retry.Transient, 0},
		{errors.Join(io.EOF, denied), retry.Permanent, 0},
		{errors.Join(errors.New("other"), apierrors.NewTooManyRequests("", 5)), retry.Transient, 5 * time.Second},
	} {
		for _, err := range []error{test.err, fmt.Errorf("outer: %w", failed("list pods", test.err))} {
			if class, after := Classify(err); class != test.class || after != test.after {
				t.Errorf("%v: %s, %v; want %s, %v", err, class, after, test.class, test.after)
			}
		}
	}
	if class, _ := Classify(nil); class != retry.Unclassified {
		t.Errorf("nil is %s", class)
	}
}

// The errors here are not written out: client-go makes them, against servers
// that misbehave.
func TestClassifyRealTransportErrors(t *testing.T) {
	rawServer := func(t *testing.T, serve func(*net.TCPConn)) string {
		listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = listener.Close() })
		go func() {
			for conn, err := listener.AcceptTCP(); err == nil; conn, err = listener.AcceptTCP() {
				_, _ = conn.Read(make([]byte, 1<<16))
				serve(conn)
				_ = conn.Close()
			}
		}()
		return listener.Addr().String()
	}
	silent := func(conn *net.TCPConn) { _, _ = io.Copy(io.Discard, conn) }
	http2Server := func(t *testing.T, serve func(*httptest.Server)) *rest.Config {
		server := httptest.NewUnstartedServer(nil)
		server.Config.Handler = http.HandlerFunc(func(http.ResponseWriter, *http.Request) { serve(server) })
		server.EnableHTTP2, server.Config.ErrorLog = true, log.New(io.Discard, "", 0)
		server.StartTLS()
		t.Cleanup(server.Close)
		return &rest.Config{Host: server.URL, TLSClientConfig: rest.TLSClientConfig{Insecure: true}}
	}
	for name, setUp := range map[string]func(*testing.T) *rest.Config{
		"refused": func(*testing.T) *rest.Config {
			server := httptest.NewServer(nil)
			server.Close()
			return &rest.Config{Host: server.URL}
		},
		"reset": func(t *testing.T) *rest.Config {
			return &rest.Config{Host: rawServer(t, func(conn *net.TCPConn) { _ = conn.SetLinger(0) })}
		},
		"EOF": func(t *testing.T) *rest.Config { return &rest.Config{Host: rawServer(t, func(*net.TCPConn) {})} },
		"TLS handshake timeout": func(t *testing.T) *rest.Config {
			return &rest.Config{Host: "https://" + rawServer(t, silent), Transport: &http.Transport{TLSHandshakeTimeout: time.Millisecond}}
		},
		"no answer": func(t *testing.T) *rest.Config {
			return &rest.Config{Host: rawServer(t, silent), Timeout: time.Millisecond}
		},
		"HTTP2 stream reset": func(t *testing.T) *rest.Config {
			return http2Server(t, func(*httptest.Server) { panic(http.ErrAbortHandler) })
		},
		"HTTP2 connection cut": func(t *testing.T) *rest.Config {
			return http2Server(t, func(s *httptest.Server) { s.CloseClientConnections() })
		},
		"client-side throttling": func(*testing.T) *rest.Config {
			return &rest.Config{Host: "http://api.invalid", QPS: 1e-9, Burst: 1, Transport: inMemory(func(http.ResponseWriter, *http.Request) {})}
		},
	} {
		t.Run(name, func(t *testing.T) {
			client, err := kubernetes.NewForConfig(setUp(t))
			if err != nil {
				t.Fatal(err)
			}
			// The first request takes the rate limiter's burst.
			client.CoreV1().RESTClient().GetRateLimiter().TryAccept()
			ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
			defer cancel()
			_, err = (&writer{client: client}).Annotate(ctx, webPod)
			if class, _ := Classify(err); class != retry.Transient {
				t.Errorf("%v: %s", err, class)
			}
			t.Log(err)
		})
	}
}
