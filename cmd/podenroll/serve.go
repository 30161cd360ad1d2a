package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strconv"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/spf13/cobra"

	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/metrics"
	"github.com/podenroll/podenroll/replay"
)

const (
	defaultMetricsAddress = ":9737"
	defaultStatusAddress  = "127.0.0.1:9738"
	// defaultRecordSize keeps a recording within the size limit of a scenario file.
	defaultRecordSize = 50_000
)

// serveOptions are the flags of the agent's two HTTP servers: one that names no
// pod, for the kubelet and Prometheus, and one that does, for operators.
type serveOptions struct {
	metricsAddress, statusAddress string
	// record is for [fsm.Config.Record].
	record int

	errOut func() io.Writer
}

func (o *serveOptions) addFlags(cmd *cobra.Command) {
	o.errOut = cmd.ErrOrStderr
	flags := cmd.Flags()
	flags.StringVar(&o.metricsAddress, "metrics-address", defaultMetricsAddress, "serve /metrics, /livez, /readyz and /readyz/strict on `HOST:PORT`; empty for nowhere")
	flags.StringVar(&o.statusAddress, "status-address", defaultStatusAddress, "serve /status and /recording, which name pods and ask for no credentials, on `HOST:PORT`; empty for nowhere")
	flags.IntVar(&o.record, "record", defaultRecordSize, "keep up to `N` inputs in the flight recorder; 0 turns it off")
}

// serve blocks until ctx ends, and then returns nil, or until a server fails.
func (o *serveOptions) serve(ctx context.Context, machine *fsm.Machine) error {
	logger := slog.New(slog.NewTextHandler(o.errOut(), nil))
	var running sync.WaitGroup
	defer running.Wait()
	failed := make(chan error, 2)
	for _, s := range []struct {
		name, address string
		routes        http.Handler
	}{
		{"metrics", o.metricsAddress, metricsRoutes(machine)},
		{"status", o.statusAddress, statusRoutes(machine)},
	} {
		if s.address == "" {
			continue
		}
		listener, err := listen(s.address)
		if err != nil {
			return fmt.Errorf("cannot listen on --%s-address %q: %w", s.name, s.address, err)
		}
		server := &http.Server{
			Handler: s.routes, ErrorLog: slog.NewLogLogger(logger.Handler(), slog.LevelWarn),
			ReadTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
		}
		// Every route only reads, so no request is worth delaying the successor for.
		defer server.Close()
		running.Add(1)
		go func() {
			defer running.Done()
			failed <- fmt.Errorf("serve %s: %w", s.name, server.Serve(listener))
		}()
		logger.Info("serving "+s.name, "address", listener.Addr().String())
	}
	select {
	case <-ctx.Done():
		return nil
	case err := <-failed:
		return err
	}
}

// listen returns an error that does not repeat the address.
func listen(address string) (net.Listener, error) {
	if err := checkAddress(address); err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", address)
	return listener, networkCause(err)
}

func checkAddress(address string) error {
	_, port, err := net.SplitHostPort(address)
	if _, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil {
		return errors.New("it must be HOST:PORT, such as " + defaultStatusAddress)
	}
	return nil
}

func networkCause(err error) error {
	var call *os.SyscallError
	if errors.As(err, &call) {
		return call.Err
	}
	var op *net.OpError
	if errors.As(err, &op) {
		return op.Err
	}
	return err
}

func metricsRoutes(machine *fsm.Machine) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		metrics.NewCollector(machine),
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
	)
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: 8}))
	mux.Handle("GET /readyz", metrics.ReadyHandler(machine))
	mux.Handle("GET /readyz/strict", metrics.StrictHandler(machine))
	mux.HandleFunc("GET /livez", func(w http.ResponseWriter, _ *http.Request) {
		machine.Status("") // hangs if the machine does
		fmt.Fprintln(w, "ok")
	})
	return mux
}

func statusRoutes(machine *fsm.Machine) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /status", metrics.StatusHandler(machine))
	recordings := &recordingServer{machine: machine}
	mux.HandleFunc("GET /recording", func(w http.ResponseWriter, r *http.Request) { recordings.serve(w, r, false) })
	mux.HandleFunc("GET /recording/anonymized", func(w http.ResponseWriter, r *http.Request) { recordings.serve(w, r, true) })
	return mux
}

// recordingServer serves the flight recorder's contents as a scenario file.
type recordingServer struct {
	machine *fsm.Machine
	// busy lets one file be in memory at a time.
	busy sync.Mutex
}

func (h *recordingServer) serve(w http.ResponseWriter, r *http.Request, anonymize bool) {
	// A guess such as ?anonymize=true must not be answered with the real names.
	if r.URL.RawQuery != "" {
		http.Error(w, "there is no query: get /recording or /recording/anonymized", http.StatusBadRequest)
		return
	}
	if !h.busy.TryLock() {
		http.Error(w, "another recording is being fetched: try again", http.StatusTooManyRequests)
		return
	}
	defer h.busy.Unlock()
	recording, name := h.machine.Recording(), "a recording"
	switch {
	case recording.Len() == 0:
		http.Error(w, "the flight recorder is off: start the agent with --record above 0", http.StatusConflict)
		return
	case anonymize:
		recording, name = recording.Anonymized(), "an anonymized recording"
	}
	file, err := replay.FromRecording(name+" by podenroll "+buildVersion(), recording).Marshal()
	if err != nil {
		http.Error(w, fmt.Sprintf("%v: start the agent with a smaller --record", err), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "application/yaml")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("Content-Length", strconv.Itoa(len(file)))
	_, _ = w.Write(file) // fails only if the client has left
}
