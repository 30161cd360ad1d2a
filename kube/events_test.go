package kube

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/fake"
	"github.com/podenroll/podenroll/fsm"
)

func (c *cluster) events() []corev1.Event {
	list, err := c.client.CoreV1().Events("").List(c.Context(), metav1.ListOptions{})
	c.must(err)
	slices.SortFunc(list.Items, func(a, b corev1.Event) int { return a.FirstTimestamp.Compare(b.FirstTimestamp.Time) })
	return list.Items
}

func TestEventsTellOfFailureChangeAndRecovery(t *testing.T) {
	inCluster(t, func(c *cluster) {
		var notices []fsm.NoticeKind
		c.config.Component, c.config.Machine.OnNotice = "mydaemon", func(n fsm.Notice) { notices = append(notices, n.Kind) }
		c.addPod("on", "fine")
		pod := c.addPod("on", "static", annotated(corev1.MirrorPodAnnotationKey, staticUID))
		c.kernel.Fail(fake.Fault{Op: backend.OpXDPAttach, UID: staticUID, Err: errors.New("100% busy")})
		c.start("v1")
		c.advance(90 * time.Minute)
		c.kernel.Heal()
		c.advance(time.Minute)
		c.refusePatches(forbidden("patch", "pods"))
		c.edit(pod, func(p *corev1.Pod) { delete(p.Annotations, markKey) })
		c.advance(10 * time.Minute)
		c.refusePatches(nil)
		c.advance(10 * time.Minute)
		c.wantEnrolled(pod)

		var got []string
		for _, e := range c.events() {
			about := corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: "on", Name: "static", UID: staticUID}
			if e.InvolvedObject != about || e.Source != (corev1.EventSource{Component: "mydaemon", Host: thisNode}) {
				c.Errorf("an Event about %+v from %+v", e.InvolvedObject, e.Source)
			}
			got = append(got, fmt.Sprintf("%dx %s %s: %s", e.Count, e.Type, e.Reason, e.Message))
		}
		want := []string{
			"2x Warning EnrollmentFailed: xdp.attach failed, and will be retried: 100% busy", // renewed after an hour
			"2x Normal EnrollmentRecovered: The earlier failure has ended",
			`1x Warning EnrollmentFailed: annotate failed, and will be retried: patch pods: 403 Forbidden: User "daemon" cannot patch resource "pods"`,
		}
		slices.Sort(got)
		if diff := cmp.Diff(slices.Sorted(slices.Values(want)), got); diff != "" {
			c.Errorf("(-want +got):\n%s", diff)
		}
		if len(notices) != 6 {
			c.Errorf("the daemon's own OnNotice saw %q", notices)
		}
	})
}

func TestEventWhenTheFailureChanges(t *testing.T) {
	inCluster(t, func(c *cluster) {
		c.addPod("on", "web")
		c.kernel.Fail(fake.Fault{Op: backend.OpXDPAttach, Err: syscall.EBUSY, Times: 9})
		c.kernel.Fail(fake.Fault{Op: backend.OpXDPAttach, Err: errors.New(strings.Repeat("é", 2000))})
		c.start("v1")
		c.advance(10 * time.Minute)
		events := c.events()
		if len(events) != 2 || events[0].Count != 1 || events[1].Count != 1 {
			c.Fatalf("got %+v, want two, once each", events)
		}
		if long := events[1].Message; len(long) > 1024 || len(long) < 1000 || !utf8.ValidString(long) {
			c.Errorf("a message of %d bytes: %q", len(long), long)
		}
	})
}

func TestNoEvents(t *testing.T) {
	inCluster(t, func(c *cluster) {
		c.config.NoEvents = true
		pod := c.addPod("on", "web")
		c.kernel.Fail(fake.Fault{Op: backend.OpXDPAttach, Err: syscall.EBUSY})
		c.start("v1")
		c.advance(time.Minute)
		if events := c.events(); len(events) != 0 || c.status(pod).Err == nil {
			c.Errorf("%d Events for the error %v", len(events), c.status(pod).Err)
		}
	})
}

func TestEventsTellOfVerdicts(t *testing.T) {
	inCluster(t, func(c *cluster) {
		c.kernel.LeaveOut(backend.XDP)
		c.kernel.Configure(fake.Config{EndsChain: true})
		c.addPod("on", "fine")
		doubtful, skipping, bypassed := c.addPod("on", "doubtful"), c.addPod("on", "skipping"), c.addPod("on", "bypassed")
		c.must(c.kernel.SetForeign(string(skipping.UID), backend.TC, true))
		c.must(c.kernel.SetBypassed(string(bypassed.UID), backend.TC, "a u32 filter ahead of ours redirects packets: use Outbound"))
		c.start("v1")
		for _, attached := range []bool{false, true, false, true} {
			c.must(c.kernel.SetForeign(string(doubtful.UID), backend.TC, attached))
			c.advance(10 * time.Minute)
		}
		if c.status(doubtful).State != fsm.Annotated || c.status(skipping).State != fsm.Annotated {
			c.Error("a warning has cost a pod its annotation")
		}

		var got []string
		for _, e := range c.events() {
			got = append(got, fmt.Sprintf("%s: %dx %s %s: %s", e.InvolvedObject.Name, e.Count, e.Type, e.Reason, e.Message))
		}
		slices.Sort(got)
		want := []string{
			"bypassed: 1x Warning EnrollmentFailed: tc.attach failed, and will be retried: eth0: packets bypass the program: a u32 filter ahead of ours redirects packets: use Outbound",
			`doubtful: 1x Warning EnforcementDoubtful: The programs are attached, but packets could get past them: eth0: peer-tc-ingress: "foreign" runs ahead of ours, and could end the chain`,
			`skipping: 1x Warning OtherProgramsSkipped: Another program, perhaps the CNI's, may miss packets: eth0: peer-tc-ingress: "v1" can return TC_ACT_OK, which skips "foreign": return TC_ACT_UNSPEC instead`,
		}
		if diff := cmp.Diff(want, got); diff != "" {
			c.Errorf("(-want +got):\n%s", diff)
		}
	})
}
