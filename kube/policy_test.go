package kube

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	clientfake "k8s.io/client-go/kubernetes/fake"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm"
)

type policyCase struct {
	pod, namespace string // labels
	want           bool
}

func testPolicy(t *testing.T, policy Policy, edit func(*corev1.Pod), cases ...policyCase) {
	t.Helper()
	meta := func(text string) metav1.ObjectMeta {
		set, err := labels.ConvertSelectorToLabelsMap(text)
		if err != nil {
			t.Fatal(err)
		}
		return metav1.ObjectMeta{Labels: set}
	}
	for _, test := range cases {
		pod := &corev1.Pod{ObjectMeta: meta(test.pod)}
		if edit != nil {
			edit(pod)
		}
		if got := policy(pod, &corev1.Namespace{ObjectMeta: meta(test.namespace)}); got != test.want {
			t.Errorf("pod %q in namespace %q: wanted is %v", test.pod, test.namespace, got)
		}
	}
}

func TestLabelPolicy(t *testing.T) {
	policy, err := LabelPolicy("mode in (audit, enforce)", "mode=none", "legacy")
	if err != nil {
		t.Fatal(err)
	}
	testPolicy(t, policy, nil, []policyCase{
		{"", "", false},
		{"mode=audit", "", true},
		{"", "mode=enforce", true},
		{"mode=other", "", false},
		{"mode=other", "mode=enforce", true},
		{"mode=none", "mode=enforce", false},
		{"mode=enforce,legacy=1", "", false},
		{"mode=enforce", "mode=none", true},
	}...)
}

func TestLabelPolicyRejects(t *testing.T) {
	for want, selectors := range map[string][]string{
		`opt-in selector "a in ("`:          {"a in ("},
		`opt-in selector "" needs no label`: {""},
		`"env!=dev" needs no label`:         {"env!=dev"},
		`opt-out selector "a b"`:            {"a", "a b"},
		`opt-out selector " " is empty`:     {"a", " "},
	} {
		_, err := LabelPolicy(selectors[0], selectors[1:]...)
		wantError(t, err, want)
	}
}

func TestKmeshPreset(t *testing.T) {
	const mode = "istio.io/dataplane-mode="
	testPolicy(t, KmeshPolicy, nil, []policyCase{
		{"", "", false},
		{mode + "Kmesh", "", true},
		{"", mode + "KMESH", true},
		{"", mode + "ambient", false},
		{mode + "none", mode + "kmesh", false},
		{mode + "kmesh", mode + "none", true},
		{"gateway.istio.io/managed=istio.io-mesh-controller", mode + "kmesh", false},
		{"gateway.istio.io/managed=Istio.io-Mesh-Controller", mode + "kmesh", false},
		{"gateway.istio.io/managed=ISTIO.IO-MESH-CONTROLLER," + mode + "kmesh", "", false},
		{mode + "None", mode + "kmesh", true}, // the one value that Kmesh compares exactly
		{"gateway.istio.io/managed=istio.io-gateway-controller", mode + "kmesh", true},
	}...)
	excluded := policyCase{mode + "kmesh", mode + "kmesh", false}
	testPolicy(t, KmeshPolicy, annotated("sidecar.istio.io/status", ""), excluded)
	testPolicy(t, KmeshPolicy, func(p *corev1.Pod) { p.Spec.HostNetwork = true }, excluded)

	inCluster(t, func(c *cluster) {
		c.config.Policy, c.config.Annotation = KmeshPolicy, KmeshAnnotation
		c.setNamespace("mesh", map[string]string{"istio.io/dataplane-mode": "Kmesh"})
		in, sidecar := c.addPod("mesh", "in"), c.addPod("mesh", "sidecar", annotated("sidecar.istio.io/status", "{}"))
		c.start("v1")
		if got := c.get(in).Annotations["kmesh.net/redirection"]; got != "enabled" || !c.enforced(in) {
			c.Errorf("the mark is %q, and enforced is %v", got, c.enforced(in))
		}
		c.wantClean(sidecar)
	})
}

func TestNewNamesTheInvalidField(t *testing.T) {
	for want, edit := range map[string]func(*Config){
		"Config.Client is nil":                          func(c *Config) { c.Client = nil },
		"Config.Node is empty":                          func(c *Config) { c.Node = "" },
		`Config.Node "a,b=c" is not`:                    func(c *Config) { c.Node = "a,b=c" },
		"Config.Policy is nil":                          func(c *Config) { c.Policy = nil },
		"Config.Backend is nil":                         func(c *Config) { c.Machine.Backend = nil },
		"Config.Machine.Annotator is set":               func(c *Config) { c.Machine.Annotator = &writer{} },
		"Verify":                                        func(c *Config) { c.Machine.Settings.Verify = -time.Second },
		`Config.Component "my daemon"`:                  func(c *Config) { c.Component = "my daemon" },
		`Config.Annotation is "": want key=value`:       func(c *Config) { c.Annotation = "" },
		`Config.Annotation is "key=": want key=value`:   func(c *Config) { c.Annotation = "key=" },
		`Config.Annotation has the key "a/b/c"`:         func(c *Config) { c.Annotation = "a/b/c=1" },
		`"kubernetes.io/config.mirror": the domain is`:  func(c *Config) { c.Annotation = "kubernetes.io/config.mirror=1" },
		"Config.Annotation has a value that is not":     func(c *Config) { c.Annotation = "a=\xff" },
		"Config.Annotation is longer than":              func(c *Config) { c.Annotation = "a=" + strings.Repeat("x", 256<<10) },
		`Config.Condition "Ready" needs a domain`:       func(c *Config) { c.Condition = corev1.PodReady },
		`Config.Condition "example.com/a b": name part`: func(c *Config) { c.Condition = "example.com/a b" },
		"Config.Policy and Config.Decide exclude":       func(c *Config) { c.Decide = c.decider() },
		"or set Config.Machine.NoAnnotation":            func(c *Config) { c.Annotation = "" },
		"and Config.Machine.NoAnnotation exclude":       func(c *Config) { c.Machine.NoAnnotation = true },
		"Gated and Config.Machine.Observe exclude":      func(c *Config) { c.Gated, c.Machine.Observe = true, true },
		"Config.Startup: ":                              func(c *Config) { c.Startup.Policy.Initial = -1 },
		"Config.Startup.Attempts":                       func(c *Config) { c.Startup.Attempts = -1 },
	} {
		config := Config{
			Client: clientfake.NewSimpleClientset(), Node: thisNode, Policy: KmeshPolicy, Annotation: KmeshAnnotation,
			Machine: fsm.Config{Backend: struct{ backend.Backend }{}},
		}
		if _, err := New(config); err != nil {
			t.Fatal(err)
		}
		edit(&config)
		_, err := New(config)
		wantError(t, err, want)
	}
}
