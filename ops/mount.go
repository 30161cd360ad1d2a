package ops

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/metrics"
)

// Routes tells [Mount] where to serve. It needs one of Public and Private.
type Routes struct {
	// Public gets what names no pod: /metrics, /livez, /readyz and /readyz/strict.
	Public *http.ServeMux
	// Private gets /status, /recording and /recording/anonymized. They name pods and ask for no
	// credentials, so serve it on loopback or behind authentication.
	Private *http.ServeMux

	// Registry is one that the daemon serves already. If it is set, the metrics are registered
	// there, and Public gets no /metrics. Otherwise /metrics also has Go's and the process's.
	Registry prometheus.Registerer
	// Collectors are served beside the machine's, as that of [metrics.NewGateCollector].
	Collectors []prometheus.Collector
	// Daemon names the daemon and its version in a recording. Empty means "a daemon".
	Daemon string
}

// Mount adds a machine's routes. It fails if a route or a metric is taken already, and may
// have added others by then.
func Mount(machine *fsm.Machine, routes Routes) (err error) {
	switch {
	case machine == nil:
		return errors.New("ops: the machine is nil")
	case routes.Public == nil && routes.Private == nil:
		return errors.New("ops: Routes.Public is nil, and so is Routes.Private")
	}
	defer func() {
		if conflict := recover(); conflict != nil { // a ServeMux has no other way to tell
			err = fmt.Errorf("ops: %v", conflict)
		}
	}()
	if err := routes.mountMetrics(machine); err != nil {
		return fmt.Errorf("ops: register the metrics: %w", err)
	}
	if mux := routes.Public; mux != nil {
		mux.Handle("GET /readyz", metrics.ReadyHandler(machine))
		mux.Handle("GET /readyz/strict", metrics.StrictHandler(machine))
		mux.HandleFunc("GET /livez", func(w http.ResponseWriter, _ *http.Request) {
			machine.Status("") // hangs if the machine does
			fmt.Fprintln(w, "ok")
		})
	}
	if mux := routes.Private; mux != nil {
		recordings := &recordingServer{machine: machine, daemon: cmp.Or(routes.Daemon, unnamedDaemon)}
		mux.Handle("GET /status", metrics.StatusHandler(machine))
		mux.HandleFunc("GET /recording", func(w http.ResponseWriter, r *http.Request) { recordings.serve(w, r, false) })
		mux.HandleFunc("GET /recording/anonymized", func(w http.ResponseWriter, r *http.Request) { recordings.serve(w, r, true) })
	}
	return nil
}

const unnamedDaemon = "a daemon"

func (r *Routes) mountMetrics(machine *fsm.Machine) error {
	all := append([]prometheus.Collector{metrics.NewCollector(machine)}, r.Collectors...)
	registry := r.Registry
	if registry == nil {
		if r.Public == nil {
			return nil
		}
		own := prometheus.NewRegistry()
		r.Public.Handle("GET /metrics", promhttp.HandlerFor(own, promhttp.HandlerOpts{MaxRequestsInFlight: 8}))
		registry = own
		all = append(all, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	}
	for _, collector := range all {
		if err := registry.Register(collector); err != nil {
			return err
		}
	}
	return nil
}
