package ops

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
)

func get(mux *http.ServeMux, path string) *httptest.ResponseRecorder {
	response := httptest.NewRecorder()
	mux.ServeHTTP(response, httptest.NewRequest(http.MethodGet, path, nil))
	return response
}

func TestOneCallMountsEverythingAndKeepsNamesPrivate(t *testing.T) {
	n, public, private := startNode(t, 100), http.NewServeMux(), http.NewServeMux()
	n.enroll()
	n.must(Mount(n.Machine, Routes{Public: public, Private: private, Daemon: "mesh v1"}))
	for path, want := range map[string]string{"/metrics": "podenroll_wanted_pods 1", "/livez": "ok", "/readyz": "not complete", "/readyz/strict": "not complete"} {
		if body := get(public, path).Body.String(); !strings.Contains(body, want) || strings.Contains(body, "web-1") || get(private, path).Code != http.StatusNotFound {
			t.Errorf("%s: %.200s", path, body)
		}
	}
	for path, want := range map[string]string{"/status": "web-1", "/recording": "web-1", "/recording/anonymized": "by mesh v1"} {
		if body := get(private, path).Body.String(); !strings.Contains(body, want) || get(public, path).Code != http.StatusNotFound {
			t.Errorf("%s: %.200s", path, body)
		}
	}
	if err := Mount(n.Machine, Routes{Private: private}); !strings.Contains(fmt.Sprint(err), "/status") {
		t.Errorf("a route that is taken: %v", err)
	}
}

func TestADaemonsOwnRegistryGetsTheMetrics(t *testing.T) {
	n, public, registry := startNode(t, 0), http.NewServeMux(), prometheus.NewRegistry()
	n.must(Mount(n.Machine, Routes{Public: public, Registry: registry}))
	families, err := registry.Gather()
	if err != nil || len(families) == 0 || !strings.HasPrefix(families[0].GetName(), "podenroll_") || get(public, "/metrics").Code != http.StatusNotFound {
		t.Errorf("%d families, error %v", len(families), err)
	}
	if err := Mount(n.Machine, Routes{Public: http.NewServeMux(), Registry: registry}); err == nil {
		t.Error("the metrics were registered twice")
	}
}
