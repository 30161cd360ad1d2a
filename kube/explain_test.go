package kube

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/fake"
	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/replay"
)

// told plays a recording from its file, and returns its events of one kind.
func (c *cluster) told(recording fsm.Recording, kind replay.EventKind) (lines []string) {
	c.Helper()
	file, err := replay.FromRecording("", recording).Marshal()
	c.must(err)
	scenario, err := replay.Parse("node.yaml", file)
	c.must(err)
	report, err := replay.Play(c.Context(), scenario, replay.Options{OnEvent: func(e replay.Event) {
		if e.Kind == kind {
			lines = append(lines, e.Pod+": "+e.String())
		}
	}})
	if err != nil || report.Failure != nil {
		c.Fatal(err, report.Failure)
	}
	return lines
}

func TestARecordingTellsWhyAPodIsNotWanted(t *testing.T) {
	inCluster(t, func(c *cluster) {
		c.config.Machine.Record = 10_000
		c.setNamespace("shop", optIn)
		c.start("v1")
		c.addPod("on", "stays")
		c.addPod("plain", "never", labelled(map[string]string{"app": "secret"}))
		c.addPod("on", "born-out", labelled(map[string]string{"app": "secret", modeKey: "off"}))
		c.addPod("on", "host", func(pod *corev1.Pod) { pod.Spec.HostNetwork = true })
		leaves := c.addPod("on", "leaves")
		c.edit(leaves, labelled(optOut))
		c.edit(leaves, annotated("later", "secret"))
		c.addPod("shop", "web")
		c.setNamespace("shop", nil)

		recording := c.enroller.Machine().Recording()
		want := []string{
			`plain/never: not wanted: the policy selects neither the pod nor the namespace "plain"`,
			`on/born-out: not wanted: the label "` + modeKey + `=off" on the pod keeps it out`,
			`on/host: not wanted: it uses the host's network`,
			`on/leaves: not wanted: the label "` + modeKey + `=off" was added to the pod`,
			`shop/web: not wanted: the label "` + modeKey + `=on" was removed from the namespace "shop"`,
		}
		if got := c.told(recording, replay.EventUnwanted); !slices.Equal(got, want) {
			c.Errorf("got:\n%s", strings.Join(got, "\n"))
		}
		anonymous := strings.Join(c.told(recording.Anonymized(), replay.EventUnwanted), "\n")
		if !strings.HasSuffix(anonymous, "the label … was removed from the namespace …") || strings.ContainsAny(anonymous, `"=`) {
			c.Errorf("anonymized:\n%s", anonymous)
		}
	})
}

func TestADecisionsOwnReasonIsRecorded(t *testing.T) {
	inCluster(t, func(c *cluster) {
		c.config.Machine.Record = 1000
		c.config.Policy = nil
		c.config.Decide = func(pod *corev1.Pod, _ *corev1.Namespace) Decision {
			return Decision{Intent: fsm.Unwanted, Reason: pod.Labels["reason"]}
		}
		c.start("v1")
		c.addPod("on", "a", labelled(map[string]string{"reason": "no licence"}))
		c.addPod("on", "b")
		want := []string{"on/a: not wanted: no licence", "on/b: not wanted: the policy does not want it, and gives no reason"}
		if got := c.told(c.enroller.Machine().Recording(), replay.EventUnwanted); !slices.Equal(got, want) {
			c.Errorf("got %q", got)
		}
	})
}

func TestARecordingTellsWhatTheGateAnswered(t *testing.T) {
	inCluster(t, func(c *cluster) {
		c.config.Machine.Record = 10_000
		c.start("v1")
		c.wantAdmitted(c.sandbox(c.addPod("on", "web")), 0)
		c.wantAdmitted(c.sandbox(c.addPod("plain", "other")), 0)
		c.kernel.Fail(fake.Fault{Op: backend.OpTCAttach, Err: syscall.EIO})
		took, err := c.admit(c.sandbox(c.addPod("on", "db")))
		want := []string{
			"on/web: the gate let it through after 0s: enforced",
			"plain/other: the gate let it through after 0s: not wanted",
			fmt.Sprint("on/db: the gate held it after 1m0s: ", err),
		}
		if got := c.told(c.enroller.Machine().Recording(), replay.EventGate); !slices.Equal(got, want) || took != time.Minute {
			c.Errorf("got:\n%s", strings.Join(got, "\n"))
		}
	})
}
