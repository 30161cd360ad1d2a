package metrics_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/podenroll/podenroll/backend/fake"
	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/metrics"
)

type annotator struct{}

func (annotator) Annotate(context.Context, fsm.Pod) (uint64, error)   { return 0, nil }
func (annotator) Unannotate(context.Context, fsm.Pod) (uint64, error) { return 0, nil }

func Example() {
	dataplane, err := fake.NewKernel().Start("v1")
	if err != nil {
		log.Fatal(err)
	}
	machine, err := fsm.New(fsm.Config{Backend: dataplane, Annotator: annotator{}})
	if err != nil {
		log.Fatal(err)
	}

	registry := prometheus.NewRegistry()
	registry.MustRegister(metrics.NewCollector(machine))
	public, loopback := http.NewServeMux(), http.NewServeMux()
	public.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	public.Handle("GET /readyz", metrics.ReadyHandler(machine))
	loopback.Handle("GET /status", metrics.StatusHandler(machine))

	probe := func() {
		response := httptest.NewRecorder()
		public.ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/readyz", nil))
		fmt.Print(response.Code, " ", response.Body)
	}
	probe()
	machine.Synced()
	probe()
	// Output:
	// 503 the list of pods is not complete yet
	// 200 ok
}
