package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/podenroll/podenroll/internal/testnet"
)

// The agent's defaults, and a condition.
const (
	modeKey       = "podenroll/mode"
	markKey       = "podenroll/enforced"
	gateType      = "example.com/enforced"
	withCondition = "--condition=" + gateType

	// withXDP gives the agent a hook that pod.block can take.
	withXDP = "--xdp=authz_in"

	exampleObject = "../../examples/authz/bpf/authz.o"
)

// node stands in for a kubelet and its runtime. Its pods are in a namespace that
// has the node's name.
type node struct {
	*testing.T
	cluster *cluster
	name    string
	kernel  *testnet.Node
	pods    typedcorev1.PodInterface
	lastIP  netip.Addr
	cni     cniDirs
}

func newNode(t *testing.T, c *cluster) *node {
	kernel, err := testnet.NewNode()
	must(t, err)
	t.Cleanup(func() { must(t, kernel.Close()) })
	name := strings.ToLower(filepath.Base(t.Name()))
	_, err = c.admin.CoreV1().Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
	must(t, err)
	n := &node{T: t, cluster: c, name: name, kernel: kernel, pods: c.admin.CoreV1().Pods(name), lastIP: netip.MustParseAddr("10.244.0.1")}
	n.cni = newCNIDirs(t)
	n.labelNamespace(modeKey, `"enforce"`)
	return n
}

// labelNamespace sets a label to a JSON value.
func (n *node) labelNamespace(key, value string) {
	_, err := n.cluster.admin.CoreV1().Namespaces().Patch(n.Context(), n.name, types.MergePatchType,
		fmt.Appendf(nil, `{"metadata":{"labels":{%q:%s}}}`, key, value), metav1.PatchOptions{})
	must(n.T, err)
}

func (n *node) pinPath() string { return filepath.Join(n.kernel.BPFFS, "podenroll") }

// runContainer runs a container of the manifests as a process: with its
// arguments, capabilities and service account. A later flag beats an earlier one.
func (n *node) runContainer(container corev1.Container, flags ...string) *process {
	n.Helper()
	env := []string{"KUBERNETES_SERVICE_HOST=" + apiHost, "KUBERNETES_SERVICE_PORT=" + apiPort}
	for _, variable := range container.Env {
		if variable.ValueFrom.FieldRef.FieldPath == "spec.nodeName" {
			env = append(env, variable.Name+"="+n.name)
		}
	}
	args := slices.Concat(container.Args, []string{"--pin-path=" + n.pinPath()}, n.cni.flags(), flags)
	return start(n.T, container.SecurityContext.Capabilities.Add, env, filepath.Join(n.cluster.bin, "podenroll"), args...)
}

// launchAgent runs the agent without a gate, unless flags ask for one.
func (n *node) launchAgent(flags ...string) *process {
	n.Helper()
	return n.runContainer(n.cluster.agent, append([]string{"--object=" + exampleObject, "--gate="}, flags...)...)
}

// startAgent returns once the DaemonSet's probes would pass.
func (n *node) startAgent(flags ...string) *process {
	n.Helper()
	agent := n.launchAgent(flags...)
	n.awaitReady(agent)
	return agent
}

func (n *node) awaitReady(agent *process) {
	n.Helper()
	container := n.cluster.agent
	for _, probe := range []*corev1.Probe{container.StartupProbe, container.LivenessProbe, container.ReadinessProbe} {
		eventually(n.T, "the agent passes "+probe.HTTPGet.Path, func() bool {
			if !agent.running() {
				n.Fatal("the agent has exited")
			}
			code, _ := n.fetch(probe.HTTPGet.Path)
			return code == http.StatusOK
		})
	}
}

// fetch gets a page from the container's port. The code is zero without an answer.
func (n *node) fetch(path string) (code int, body string) {
	response, err := http.Get(fmt.Sprintf("http://127.0.0.1:%d%s", n.cluster.agent.Ports[0].ContainerPort, path))
	if err != nil {
		return 0, ""
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(text)
}

// patches returns the agent's attempts to patch this node's pods.
func (n *node) patches() []request {
	return slices.DeleteFunc(n.cluster.requests(n.T), func(r request) bool {
		return r.Verb != "patch" || r.ObjectRef.Resource != "pods" || r.ObjectRef.Namespace != n.name
	})
}

// pod is an API object and, once it runs, a sandbox.
type pod struct {
	node    *node
	name    string
	uid     string // the kubelet's
	sandbox *testnet.Pod
}

// createPod makes a pod's API object, without a status.
func (n *node) createPod(meta metav1.ObjectMeta) *pod {
	n.Helper()
	created, err := n.pods.Create(n.Context(), &corev1.Pod{
		ObjectMeta: meta,
		Spec:       corev1.PodSpec{NodeName: n.name, Containers: []corev1.Container{{Name: "app", Image: "app"}}},
	}, metav1.CreateOptions{})
	must(n.T, err)
	p := &pod{node: n, name: meta.Name, uid: string(created.UID)}
	if hash := meta.Annotations[corev1.MirrorPodAnnotationKey]; hash != "" {
		p.uid = hash
	}
	return p
}

func (n *node) runPod(name string) *pod {
	n.Helper()
	return n.createPod(metav1.ObjectMeta{Name: name}).run()
}

// run gives the pod a new sandbox with a process in its cgroup, and reports it.
func (p *pod) run() *pod {
	n := p.node
	n.Helper()
	n.lastIP = n.lastIP.Next()
	var err error
	p.sandbox, err = n.kernel.NewPod(p.uid, []netip.Addr{n.lastIP}, 1)
	must(n.T, err)
	_, err = p.sandbox.StartProcess()
	must(n.T, err)
	p.setStatus(fmt.Sprintf(`{"phase":"Running","podIP":%[1]q,"podIPs":[{"ip":%[1]q},{"$patch":"replace"}],"conditions":[{"type":"Ready","status":"False"}]}`, n.lastIP))
	return p
}

func (p *pod) setStatus(status string) {
	_, err := p.node.pods.Patch(p.node.Context(), p.name, types.StrategicMergePatchType, []byte(`{"status":`+status+`}`), metav1.PatchOptions{}, "status")
	must(p.node.T, err)
}

func (p *pod) deleteObject() {
	must(p.node.T, p.node.pods.Delete(p.node.Context(), p.name, *metav1.NewDeleteOptions(0)))
}

func (p *pod) get() *corev1.Pod {
	current, err := p.node.pods.Get(p.node.Context(), p.name, metav1.GetOptions{})
	must(p.node.T, err)
	return current
}

func (p *pod) annotated() bool { return p.get().Annotations[markKey] == "true" }

func (p *pod) condition(kind corev1.PodConditionType) corev1.ConditionStatus {
	for _, c := range p.get().Status.Conditions {
		if c.Type == kind {
			return c.Status
		}
	}
	return ""
}

// events returns the pod's Events, selected as kubectl describe does.
func (p *pod) events() (text string) {
	list, err := p.node.cluster.admin.CoreV1().Events(p.node.name).List(p.node.Context(), metav1.ListOptions{
		FieldSelector: fmt.Sprintf("involvedObject.name=%s,involvedObject.namespace=%s,involvedObject.uid=%s", p.name, p.node.name, p.uid),
	})
	must(p.node.T, err)
	for _, e := range list.Items {
		text += fmt.Sprintf("%dx %s %s: %s\n", e.Count, e.Type, e.Reason, e.Message)
	}
	return text
}

func (p *pod) awaitEvent(text string) {
	p.node.Helper()
	eventually(p.node.T, p.name+" has the Event "+text, func() bool { return strings.Contains(p.events(), text) })
}

// awaitEnrolled waits for each pod's annotation, and requires that it is true at
// once.
func (n *node) awaitEnrolled(pods ...*pod) {
	n.Helper()
	for _, p := range pods {
		if eventually(n.T, p.name+" is annotated", p.annotated); !p.enforced() {
			n.Fatalf("%s is annotated, and forbidden packets pass", p.name)
		}
	}
}

func (n *node) awaitCondition(want corev1.ConditionStatus, pods ...*pod) {
	n.Helper()
	for _, p := range pods {
		eventually(n.T, fmt.Sprintf("%s has the condition %q", p.name, want), func() bool { return p.condition(gateType) == want })
		if p.condition(corev1.PodReady) == "" {
			n.Fatalf("%s has lost the kubelet's condition", p.name)
		}
	}
}

// programs returns the IDs of the pod's XDP and TC programs, as the kernel tells.
func (p *pod) programs() (ids []ebpf.ProgramID) {
	veth := p.sandbox.Veths[0]
	xdp, err := p.sandbox.XDP(veth)
	must(p.node.T, err)
	if xdp != 0 {
		ids = append(ids, xdp)
	}
	onHost, inPod := p.node.kernel.HostHook(veth.Peer), p.sandbox.Hook(veth.Index)
	for _, hook := range []testnet.TCHook{onHost, onHost.Egress(), inPod, inPod.Egress()} {
		tc, err := hook.Programs()
		must(p.node.T, err)
		for _, program := range tc {
			ids = append(ids, program.ID)
		}
	}
	return ids
}

// block puts someone else's program on the pod's XDP hook, which has room for one.
func (p *pod) block() (unblock func()) {
	foreign, err := testnet.PassProgram(ebpf.XDP, "foreign")
	must(p.node.T, err)
	defer foreign.Close()
	must(p.node.T, p.sandbox.SetXDP(p.sandbox.Veths[0], foreign, link.XDPDriverMode))
	return func() { must(p.node.T, p.sandbox.SetXDP(p.sandbox.Veths[0], nil, link.XDPDriverMode)) }
}
