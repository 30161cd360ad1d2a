package e2e

import (
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func testAPIServerComesAndGoes(n *node) {
	const waiting = "cannot use the API server yet"
	first := n.runPod("first")
	n.cluster.killServer()

	impatient := n.launchAgent()
	impatient.awaitOutput(waiting)
	if code, _ := n.fetch(n.cluster.agent.ReadinessProbe.HTTPGet.Path); code != http.StatusServiceUnavailable {
		n.Errorf("without an API server the readiness probe gets %d", code)
	}
	if status := impatient.stop(unix.SIGTERM); status != 0 {
		n.Errorf("SIGTERM during the start gave the exit status %d", status)
	}

	agent := n.launchAgent("--verify=1s")
	agent.awaitOutput(waiting)
	n.cluster.startServer(n.T)
	n.awaitReady(agent)
	n.awaitEnrolled(first)
	n.Logf("the start:\n%s", agent.output())

	n.cluster.killServer()
	hook := n.kernel.HostHook(first.sandbox.Veths[0].Peer)
	programs, err := hook.Programs()
	must(n.T, err)
	must(n.T, hook.Remove(programs[0]))
	eventually(n.T, "drift is repaired without the API server", first.enforced)
	n.cluster.startServer(n.T)
	n.awaitEnrolled(n.runPod("second"), first)
	n.labelNamespace(modeKey, "null")
	if eventually(n.T, "the opt-out is seen", func() bool { return !first.annotated() }); !first.open() || !agent.running() {
		n.Errorf("open is %v, and running is %v", first.open(), agent.running())
	}
}

func testWithoutRBAC(n *node) {
	_, err := n.cluster.admin.CoreV1().ServiceAccounts(n.name).Create(n.Context(), &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "nobody"}}, metav1.CreateOptions{})
	must(n.T, err)
	nobody := "--kubeconfig=" + n.cluster.kubeconfig(n.T, n.cluster.token(n.T, n.name, "nobody"))
	n.launchAgent(nobody).wantExit(1,
		"(attempt 1): no permission to list pods, watch pods, list namespaces, watch namespaces", "system:serviceaccount:"+n.name+":nobody")
	n.launchAgent("--kubeconfig="+n.cluster.kubeconfig(n.T, "expired")).wantExit(1, "(attempt 1): list pods: 401 Unauthorized")

	// Without etcd the server is not ready, and its refusal is not final.
	etcd := n.cluster.etcd.cmd.Process
	must(n.T, etcd.Signal(unix.SIGSTOP))
	defer func() { _ = etcd.Signal(unix.SIGCONT) }()
	eventually(n.T, "the API server is not ready", func() bool { return !n.cluster.ready(n.T) })
	agent := n.launchAgent(nobody)
	agent.awaitOutput(`attempt=1 error="the server does not report ready, and says: no permission to list pods`)
	must(n.T, etcd.Signal(unix.SIGCONT))
	agent.wantExit(1, "): no permission to list pods")
}

// testRoleIsTheLeast requires that the agent uses every permission, and lacks none.
func testRoleIsTheLeast(n *node) {
	earlier := len(n.cluster.requests(n.T))
	web := n.runPod("web")
	n.labelNamespace(modeKey, "null")
	n.startAgent(withCondition, withXDP)
	for round := 1; round <= 2; round++ {
		unblock := web.block()
		n.labelNamespace(modeKey, `"enforce"`)
		n.awaitCondition(corev1.ConditionFalse, web)
		unblock()
		n.awaitEnrolled(web)
		web.awaitEvent(fmt.Sprintf("%dx Normal EnrollmentRecovered", round))
		n.labelNamespace(modeKey, "null")
		eventually(n.T, "the opt-out is done", func() bool { return !web.annotated() })
		n.awaitCondition("", web)
	}

	granted, used := map[string]bool{}, map[string]bool{}
	for _, rule := range n.cluster.role(n.T).Rules {
		for _, resource := range rule.Resources {
			for _, verb := range rule.Verbs {
				granted[verb+" "+resource] = true
			}
		}
	}
	for _, r := range n.cluster.requests(n.T)[earlier:] {
		used[strings.TrimSuffix(r.Verb+" "+r.ObjectRef.Resource+"/"+r.ObjectRef.Subresource, "/")] = true
	}
	if diff := cmp.Diff(slices.Sorted(maps.Keys(granted)), slices.Sorted(maps.Keys(used))); diff != "" {
		n.Errorf("(-granted +used):\n%s", diff)
	}
}

func testPatchRevoked(n *node) {
	const window, perSecond = time.Minute, 20
	n.startAgent("--retry-initial=1s", "--retry-period=10s")
	n.cluster.movePatch(n.T, "pods/status", "pods/nothing")
	web := n.runPod("web")
	eventually(n.T, "the first patch", func() bool { return len(n.patches()) > 0 })

	updates, began := 0, n.patches()[0].Received
	pace := time.NewTicker(time.Second / perSecond)
	defer pace.Stop()
	for time.Since(began) < window {
		// A busy machine drops ticks, which are made up for.
		for <-pace.C; updates < int(time.Since(began).Seconds()*perSecond); updates++ {
			web.setStatus(fmt.Sprintf(`{"message":"update %d"}`, updates))
		}
	}
	attempts := slices.DeleteFunc(n.patches(), func(r request) bool { return r.Received.Sub(began) > window })
	n.Logf("%d patch attempts in %v, under %d updates", len(attempts), window, updates)
	if len(attempts) > 15 || len(attempts) < 2 || !web.enforced() || web.annotated() {
		n.Errorf("%d attempts, want 2 to 15; enforced is %v, and annotated %v", len(attempts), web.enforced(), web.annotated())
	}
	web.awaitEvent(`1x Warning EnrollmentFailed: annotate failed, and will be retried: patch pods/status: 403 Forbidden: User "` + agentUser + `" cannot patch resource "pods/status"`)

	n.cluster.movePatch(n.T, "pods/nothing", "pods/status")
	n.awaitEnrolled(web)
}

func testFullNode(n *node) {
	const size = 110
	n.labelNamespace(modeKey, "null")
	pods := make([]*pod, size)
	for i := range pods {
		pods[i] = n.runPod(fmt.Sprint("web-", i))
	}
	count := func() (annotated, conditions int) {
		list, err := n.pods.List(n.Context(), metav1.ListOptions{})
		must(n.T, err)
		for _, p := range list.Items {
			if p.Annotations[markKey] != "" {
				annotated++
			}
			conditions += len(p.Status.Conditions) - 1 // less the kubelet's
		}
		return annotated, conditions
	}
	// The conditions compete for the same rate limit.
	agent := n.startAgent(withCondition)

	began := time.Now()
	n.labelNamespace(modeKey, `"enforce"`)
	for _, p := range pods {
		eventually(n.T, p.name+" is enforced", p.enforced)
	}
	took := time.Since(began)
	annotated, _ := count()
	if n.Logf("packets showed all %d pods enforced after %v, when %d were annotated", size, took.Round(time.Millisecond), annotated); annotated >= size/2 {
		n.Error("most pods should still wait for their annotation")
	}

	eventually(n.T, "all are patched", func() bool { return len(n.patches()) >= size })
	var conditions int
	eventually(n.T, "all are annotated", func() bool { annotated, conditions = count(); return annotated == size })
	if n.Logf("all were annotated after %v, when %d had their condition", time.Since(began).Round(100*time.Millisecond), conditions); conditions == 0 || conditions >= size/2 {
		n.Error("the conditions should get a small share of the rate limit")
	}
	_, metrics := n.fetch("/metrics")
	retries := regexp.MustCompile(`(?m)^podenroll_retries_total\S* (\S+)$`).FindAllStringSubmatch(metrics, -1)
	if len(retries) == 0 || slices.ContainsFunc(retries, func(m []string) bool { return m[1] != "0" }) || strings.Contains(agent.output(), "failing") {
		n.Errorf("want no pod to have failed, and have %q", retries)
	}
	n.Log(regexp.MustCompile(`(?m)^process_resident_memory_bytes.*`).FindString(metrics))
}
