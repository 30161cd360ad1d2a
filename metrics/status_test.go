package metrics_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/fake"
	"github.com/podenroll/podenroll/metrics"
)

var update = flag.Bool("update", false, "rewrite testdata/status.json")

func (n *node) status(pod string) metrics.Status {
	var status metrics.Status
	n.must(json.Unmarshal(get(metrics.StatusHandler(n.Machine), "/?pod="+url.QueryEscape(pod)).Body.Bytes(), &status))
	return status
}

// The JSON is a promise: a field may join the file, and none may leave it.
func TestStatusJSONOfAPodBehindForeignPrograms(t *testing.T) {
	onNode(t, func(t *testing.T, n *node) {
		n.withdrawErr = errors.New("forbidden")
		n.update(n.pod("shop/web"), n.pod("shop/db"))
		n.Synced()
		n.must(n.kernel.SetForeign("uid-db", backend.XDP, true))
		n.must(n.kernel.SetForeign("uid-db", backend.TC, true))
		n.advance(10050 * time.Millisecond)

		response := get(metrics.StatusHandler(n.Machine), "/status?pod=shop/db")
		if got := response.Header().Get("Content-Type"); got != "application/json" {
			t.Errorf("Content-Type is %q", got)
		}
		var got bytes.Buffer
		n.must(json.Indent(&got, response.Body.Bytes(), "", "  "))
		if *update {
			n.must(os.WriteFile("testdata/status.json", got.Bytes(), 0o644))
		}
		want, err := os.ReadFile("testdata/status.json")
		n.must(err)
		if diff := cmp.Diff(string(want), got.String()); diff != "" {
			t.Errorf("(-want +got):\n%s", diff)
		}
	})
}

func TestStatusFindsPodsByNameOrUID(t *testing.T) {
	const odd = "<b>&x=%2f\n\x1b"
	onNode(t, func(t *testing.T, n *node) {
		static, twin := n.pod("kube-system/etcd"), n.pod("test/twin")
		static.MirrorUID, twin.Name = "mirror", "web"
		n.update(n.pod("shop/web"), n.pod("shop/"+odd), static, twin)
		for query, want := range map[string][]string{
			"":            {"uid-etcd", "uid-" + odd, "uid-web", "uid-twin"},
			"shop/web":    {"uid-web"},
			"web":         {"uid-web", "uid-twin"},
			"uid-twin":    {"uid-twin"},
			"mirror":      {"uid-etcd"},
			"shop/" + odd: {"uid-" + odd},
			"shop":        nil,
		} {
			var got []string
			for _, pod := range n.status(query).Pods {
				got = append(got, pod.UID)
				if (len(pod.History) > 0) != (query != "") {
					t.Errorf("%q: %q has %d transitions", query, pod.UID, len(pod.History))
				}
			}
			if !slices.Equal(got, want) {
				t.Errorf("%q: got %q, want %q", query, got, want)
			}
		}
		handler := metrics.StatusHandler(n.Machine)
		if body := get(handler, "/?pod=none").Body.String(); !strings.Contains(body, `"pods":[]`) {
			t.Errorf("no pod should be an empty list: %s", body)
		}
		if code := get(handler, "/?pod=%zz").Code; code != http.StatusBadRequest {
			t.Errorf("a broken query gives %d", code)
		}
	})
}

func TestStatusHistoryIsBounded(t *testing.T) {
	onNode(t, func(t *testing.T, n *node) {
		n.kernel.Fail(fake.Fault{Op: backend.OpTCAttach, Err: errors.New("no memory")})
		n.update(n.pod("shop/web"))
		n.advance(time.Hour)
		pod := n.status("web").Pods[0]
		if last := pod.History[len(pod.History)-1]; len(pod.History) != 16 || pod.Attempts != 366 || !last.Time.Equal(pod.Since) {
			t.Errorf("%d transitions after %d attempts, the last %+v", len(pod.History), pod.Attempts, last)
		}
	})
}
