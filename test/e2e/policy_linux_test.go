package e2e

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/podenroll/podenroll/kube/taint"
)

// What admission-policy.yaml allows, beside the default annotation.
const (
	policyCondition = "podenroll/enforced"
	policyTaint     = "podenroll/not-ready"
)

var dryRun = []string{metav1.DryRunAll}

// write is a request under the agent's account. It changes nothing, so it can be repeated.
type write struct {
	name string
	do   func(kubernetes.Interface) error
	// refusal is a part of the policy's message. Empty means that the write is allowed.
	refusal string
}

func testAdmissionPolicy(n *node) {
	c := n.cluster
	c.apply(n.T, deployFile("rbac-taint.yaml"))
	n.Cleanup(func() {
		must(n.T, c.admin.RbacV1().ClusterRoleBindings().Delete(context.Background(), "podenroll-taint", metav1.DeleteOptions{}))
	})
	c.awaitAccess(n.T, "nodes", true)
	web, writes := n.runPod("web"), n.policyWrites()
	token := n.podBoundToken()
	agent, unbound := c.client(n.T, token), c.client(n.T, c.token(n.T, "podenroll", "podenroll"))
	n.grantPatchPods()
	eventually(n.T, "the role is in force", func() bool { return writes[1].do(agent) == nil })

	// The control: the roles alone allow every one of them.
	for _, w := range writes {
		if err := w.do(agent); err != nil {
			n.Errorf("without the policy, %s: %v", w.name, err)
		}
	}
	annotate := writes[0].do
	must(n.T, annotate(unbound))

	c.apply(n.T, deployFile("admission-policy.yaml"))
	defer func() {
		must(n.T, c.admin.AdmissionregistrationV1().ValidatingAdmissionPolicyBindings().Delete(n.Context(), "podenroll", metav1.DeleteOptions{}))
		eventually(n.T, "the policy is lifted", func() bool { return annotate(unbound) == nil })
	}()
	eventually(n.T, "the policy is in force", func() bool { return annotate(unbound) != nil })
	n.wantVerdict("a token of no pod", annotate(unbound), "not that of a pod on a node")
	for _, w := range writes {
		n.wantVerdict(w.name, w.do(agent), w.refusal)
		n.wantVerdict(w.name+", by someone else", w.do(c.admin), "")
	}
	n.Logf("%d writes were judged", len(writes)+1)

	n.checkTaintRemoval(agent)
	n.checkAgentUnderPolicy(web, token)
	n.checkUninstallUnderPolicy(web, token)
}

// checkUninstallUnderPolicy gives a pod a condition of a type that the policy does not name.
func (n *node) checkUninstallUnderPolicy(web *pod, token string) {
	patch := `{"status":{"conditions":[{"type":"` + gateType + `","status":"True","reason":"ProgramsAttached"}]}}`
	_, err := n.pods.Patch(n.Context(), web.name, types.StrategicMergePatchType, []byte(patch), metav1.PatchOptions{FieldManager: "podenroll"}, "status")
	must(n.T, err)
	n.runContainer(n.cluster.cleaning, "--timeout=30s", "--kubeconfig="+n.cluster.kubeconfig(n.T, token)).wantExit(0, "Nothing is left")
	if got := web.condition(gateType); got != "" || web.annotated() {
		n.Errorf("the earlier condition is %q, and annotated %v", got, web.annotated())
	}
}

func (n *node) wantVerdict(name string, err error, refusal string) {
	n.Helper()
	switch {
	case refusal == "" && err != nil:
		n.Errorf("%s: %v", name, err)
	case refusal != "" && (!apierrors.IsForbidden(err) || !strings.Contains(err.Error(), refusal)):
		n.Errorf("%s: got %v, want Forbidden with %q", name, err, refusal)
	}
}

// policyWrites makes pods, nodes and Events, and returns writes to them. The first two set
// the annotation, via pods/status and via pods.
func (n *node) policyWrites() []write {
	other := n.name + "-other"
	for name, nodeName := range map[string]string{"own": n.name, "foreign": other, "unscheduled": ""} {
		_, err := n.pods.Create(n.Context(), &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{modeKey: "none"}, Annotations: map[string]string{"owner": "shop"}},
			Spec:       corev1.PodSpec{NodeName: nodeName, Containers: []corev1.Container{{Name: "app", Image: "app"}}},
		}, metav1.CreateOptions{})
		must(n.T, err)
		(&pod{node: n, name: name}).setStatus(`{"message":"fine","conditions":[{"type":"Ready","status":"False"},
			{"type":"example.com/earlier","status":"True","reason":"ProgramsAttached"}]}`)
	}
	for _, name := range []string{n.name, other} {
		_, err := n.cluster.admin.CoreV1().Nodes().Create(n.Context(), &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: name},
			Spec:       corev1.NodeSpec{Taints: []corev1.Taint{{Key: policyTaint, Effect: "NoSchedule"}, {Key: "dedicated", Effect: "NoSchedule"}}},
		}, metav1.CreateOptions{})
		must(n.T, err)
	}
	newEvent := func(name, component, host string) *corev1.Event {
		return &corev1.Event{
			ObjectMeta: metav1.ObjectMeta{Name: name}, Source: corev1.EventSource{Component: component, Host: host},
			InvolvedObject: corev1.ObjectReference{Kind: "Pod", Namespace: n.name, Name: "own"},
		}
	}
	_, err := n.cluster.admin.CoreV1().Events(n.name).Create(n.Context(), newEvent("kubelets", "kubelet", n.name), metav1.CreateOptions{})
	must(n.T, err)

	options := metav1.PatchOptions{DryRun: dryRun}
	patchPod := func(name, patch string, subresources ...string) func(kubernetes.Interface) error {
		return func(client kubernetes.Interface) error {
			_, err := client.CoreV1().Pods(n.name).Patch(n.Context(), name, types.StrategicMergePatchType, []byte(patch), options, subresources...)
			return err
		}
	}
	patchStatus := func(patch string) func(kubernetes.Interface) error { return patchPod("own", patch, "status") }
	patchNode := func(name, operation string) func(kubernetes.Interface) error {
		return func(client kubernetes.Interface) error {
			_, err := client.CoreV1().Nodes().Patch(n.Context(), name, types.JSONPatchType, []byte("["+operation+"]"), options)
			return err
		}
	}
	createEvent := func(component, host string) func(kubernetes.Interface) error {
		return func(client kubernetes.Interface) error {
			_, err := client.CoreV1().Events(n.name).Create(n.Context(), newEvent("new", component, host), metav1.CreateOptions{DryRun: dryRun})
			return err
		}
	}
	claimEvent := func(client kubernetes.Interface) error {
		_, err := client.CoreV1().Events(n.name).Patch(n.Context(), "kubelets", types.MergePatchType, []byte(`{"source":{"component":"podenroll"}}`), options)
		return err
	}

	const (
		mark        = `{"metadata":{"annotations":{"` + markKey + `":"true"}}}`
		removeTaint = `{"op":"remove","path":"/spec/taints/0"}`

		ownPods, podFields = "only the pods of its own node", "nothing of a pod but"
		nodeFields, events = "nothing to a node but remove the taint " + policyTaint, "only Events whose source"
	)
	return []write{
		{"our annotation", patchStatus(mark), ""},
		{"our annotation, via pods", patchPod("own", mark), ""},
		{"our condition", patchStatus(`{"status":{"conditions":[{"type":"` + policyCondition + `","status":"True"}]}}`), ""},
		{"another node's pod", patchPod("foreign", mark, "status"), ownPods},
		{"another node's pod, via pods", patchPod("foreign", mark), ownPods},
		{"a pod of no node", patchPod("unscheduled", mark, "status"), ownPods},
		{"a new annotation", patchStatus(`{"metadata":{"annotations":{"new":"x"}}}`), "no annotation but " + markKey},
		{"a changed annotation", patchStatus(`{"metadata":{"annotations":{"owner":"x"}}}`), "no annotation but"},
		{"no annotations", patchStatus(`{"metadata":{"annotations":null}}`), "no annotation but"},
		{"a changed label", patchStatus(`{"metadata":{"labels":{"` + modeKey + `":"enforce"}}}`), podFields},
		{"no labels", patchStatus(`{"metadata":{"labels":null}}`), podFields},
		{"a finalizer", patchStatus(`{"metadata":{"finalizers":["example.com/keep"]}}`), podFields},
		{"the image", patchPod("own", `{"spec":{"containers":[{"name":"app","image":"other"}]}}`), podFields},
		{"the phase", patchStatus(`{"status":{"phase":"Failed"}}`), podFields},
		{"an IP", patchStatus(`{"status":{"podIP":"10.244.9.9"}}`), podFields},
		{"no message", patchStatus(`{"status":{"message":null}}`), podFields},
		{"a changed condition", patchStatus(`{"status":{"conditions":[{"type":"Ready","status":"True"}]}}`), "no condition but " + policyCondition},
		{"a new condition", patchStatus(`{"status":{"conditions":[{"type":"example.com/other","status":"True"}]}}`), "no condition but"},
		{"our earlier condition goes", patchStatus(`{"status":{"conditions":[{"type":"example.com/earlier","$patch":"delete"}]}}`), ""},
		{"our earlier condition changes", patchStatus(`{"status":{"conditions":[{"type":"example.com/earlier","status":"False"}]}}`), "no condition but"},
		{"another condition goes", patchStatus(`{"status":{"conditions":[{"type":"Ready","$patch":"delete"}]}}`), "no condition but"},
		{"no conditions", patchStatus(`{"status":{"conditions":null}}`), "no condition but"},

		{"our taint goes", patchNode(n.name, removeTaint), ""},
		{"another node's taint goes", patchNode(other, removeTaint), "only its own node"},
		{"another taint goes", patchNode(n.name, `{"op":"remove","path":"/spec/taints/1"}`), nodeFields},
		{"our taint evicts", patchNode(n.name, `{"op":"replace","path":"/spec/taints/0/effect","value":"NoExecute"}`), nodeFields},
		{"a node's label", patchNode(n.name, `{"op":"add","path":"/metadata/labels","value":{"pool":"x"}}`), nodeFields},
		{"a cordon", patchNode(n.name, `{"op":"add","path":"/spec/unschedulable","value":true}`), nodeFields},

		{"our Event", createEvent("podenroll", n.name), ""},
		{"an Event from another node", createEvent("podenroll", other), events},
		{"an Event from the kubelet", createEvent("kubelet", n.name), events},
		{"a change of the kubelet's Event", claimEvent, events},
	}
}

// podBoundToken returns a token like the one that the kubelet gives the agent's pod.
func (n *node) podBoundToken() string {
	core := n.cluster.admin.CoreV1()
	agent, err := core.Pods("podenroll").Create(n.Context(), &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: n.name},
		Spec: corev1.PodSpec{
			NodeName: n.name, ServiceAccountName: "podenroll", HostNetwork: true, Containers: []corev1.Container{{Name: "agent", Image: "agent"}},
		},
	}, metav1.CreateOptions{})
	must(n.T, err)
	granted, err := core.ServiceAccounts("podenroll").CreateToken(n.Context(), "podenroll", &authenticationv1.TokenRequest{
		Spec: authenticationv1.TokenRequestSpec{
			BoundObjectRef: &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: agent.Name, UID: agent.UID},
		},
	}, metav1.CreateOptions{})
	must(n.T, err)
	return granted.Status.Token
}

// grantPatchPods adds what --patch-via=pods needs, in this node's namespace.
func (n *node) grantPatchPods() {
	rbac, meta := n.cluster.admin.RbacV1(), metav1.ObjectMeta{Name: "patch-pods"}
	_, err := rbac.Roles(n.name).Create(n.Context(), &rbacv1.Role{
		ObjectMeta: meta, Rules: []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: []string{"patch"}}},
	}, metav1.CreateOptions{})
	must(n.T, err)
	_, err = rbac.RoleBindings(n.name).Create(n.Context(), &rbacv1.RoleBinding{
		ObjectMeta: meta, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: meta.Name}, Subjects: []rbacv1.Subject{{Kind: "User", Name: agentUser}},
	}, metav1.CreateOptions{})
	must(n.T, err)
}

func (n *node) checkTaintRemoval(agent kubernetes.Interface) {
	ctx, cancel := context.WithTimeout(n.Context(), time.Minute)
	defer cancel()
	must(n.T, taint.Remove(ctx, agent, n.name, policyTaint))
	object, err := n.cluster.admin.CoreV1().Nodes().Get(ctx, n.name, metav1.GetOptions{})
	must(n.T, err)
	if taints := fmt.Sprint(object.Spec.Taints); strings.Contains(taints, policyTaint) || !strings.Contains(taints, "dedicated") {
		n.Errorf("the taints are %s", taints)
	}
}

// checkAgentUnderPolicy has the agent make each kind of write that it knows.
func (n *node) checkAgentUnderPolicy(web *pod, token string) {
	flags := []string{"--kubeconfig=" + n.cluster.kubeconfig(n.T, token), "--condition=" + policyCondition, withXDP}
	earlier := len(n.cluster.requests(n.T))
	awaitCondition := func(want corev1.ConditionStatus) {
		eventually(n.T, fmt.Sprintf("the condition is %q", want), func() bool { return web.condition(policyCondition) == want })
	}
	n.labelNamespace(modeKey, "null")
	agent := n.startAgent(flags...)
	for round := 1; round <= 2; round++ { // the second round patches the Events
		n.labelNamespace(modeKey, "null")
		eventually(n.T, "the opt-out is done", func() bool { return !web.annotated() })
		awaitCondition("")
		unblock := web.block()
		n.labelNamespace(modeKey, `"enforce"`)
		awaitCondition(corev1.ConditionFalse)
		unblock()
		n.awaitEnrolled(web)
		awaitCondition(corev1.ConditionTrue)
		web.awaitEvent(fmt.Sprintf("%dx Normal EnrollmentRecovered", round))
	}
	agent.stop(unix.SIGTERM)
	for _, r := range n.cluster.requests(n.T)[earlier:] {
		if r.ResponseStatus.Code >= http.StatusBadRequest {
			n.Errorf("the agent was refused: %+v", r)
		}
	}
}

// client logs in with a token.
func (c *cluster) client(t *testing.T, token string) kubernetes.Interface {
	client, err := kubernetes.NewForConfig(&rest.Config{
		Host: "https://" + apiHost + ":" + apiPort, BearerToken: token, QPS: -1, TLSClientConfig: rest.TLSClientConfig{CAFile: c.file("tls.crt")},
	})
	must(t, err)
	return client
}
