package main

import (
	"fmt"
	"net/http"
	"strconv"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/metrics"
	"github.com/podenroll/podenroll/replay"
)

func metricsRoutes(machine *fsm.Machine, more []prometheus.Collector) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(more...)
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
