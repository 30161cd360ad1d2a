package main

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/kube"
	"github.com/podenroll/podenroll/retry"
)

// outsideACluster sets up an environment with a node's name and a kubeconfig,
// whose server no test reaches.
func outsideACluster(t *testing.T) {
	path := filepath.Join(t.TempDir(), "kubeconfig")
	err := os.WriteFile(path, []byte(`{"apiVersion": "v1", "kind": "Config", "current-context": "c",
		"contexts": [{"name": "c", "context": {"cluster": "c"}}],
		"clusters": [{"name": "c", "cluster": {"server": "https://api.invalid"}}]}`), 0o600)
	if err != nil {
		t.Fatal(err)
	}
	t.Setenv("KUBECONFIG", path)
	t.Setenv("NODE_NAME", "from-env")
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
}

func agentConfig(t *testing.T, flags ...string) kube.Config {
	t.Helper()
	o, cmd := &agentOptions{}, &cobra.Command{}
	o.addFlags(cmd)
	if err := cmd.ParseFlags(append(flags, "--object=x.o", "--xdp=x")); err != nil {
		t.Fatal(err)
	}
	config, err := o.config(cmd)
	if err != nil {
		t.Fatal(err)
	}
	return config
}

func wants(config kube.Config, podLabels, namespaceLabels map[string]string) bool {
	return config.Policy(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Labels: podLabels}}, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Labels: namespaceLabels}})
}

func TestAgentFlagsReachTheConfig(t *testing.T) {
	outsideACluster(t)
	enforce, mesh := map[string]string{"podenroll/mode": "enforce"}, map[string]string{"istio.io/dataplane-mode": "kmesh"}

	c := agentConfig(t)
	if c.Node != "from-env" || c.Annotation != "podenroll/enforced=true" || !c.ViaStatus || c.Condition != "" || c.Machine.Settings != fsm.DefaultSettings() ||
		c.Client.CoreV1().RESTClient().GetRateLimiter().QPS() != 5 || !wants(c, nil, enforce) || wants(c, map[string]string{"podenroll/mode": "none"}, enforce) {
		t.Errorf("the defaults: %+v", c)
	}

	c = agentConfig(t, "--preset=kmesh")
	if c.Annotation != kube.KmeshAnnotation || !wants(c, nil, mesh) || wants(c, nil, enforce) {
		t.Errorf("the preset: %+v", c)
	}
	if c = agentConfig(t, "--preset=kmesh", "--annotation=a=b"); c.Annotation != "a=b" {
		t.Errorf("the preset beat --annotation: %q", c.Annotation)
	}

	if c = agentConfig(t, "--preset=kmesh", "--no-annotation"); c.Annotation != "" || !c.Machine.NoAnnotation {
		t.Errorf("the preset beat --no-annotation: %q", c.Annotation)
	}

	c = agentConfig(t, "--node=n", "--patch-via=pods", "--condition=a.io/b", "--api-qps=50", "--record=7", "--opt-in=tier in (web, db)", "--opt-out=a", "--opt-out=b",
		"--retry-initial=1s", "--retry-fast=2", "--retry-period=3s", "--verify=4s", "--call-timeout=5s")
	settings, web := fsm.DefaultSettings(), map[string]string{"tier": "web"}
	settings.Retry = retry.Policy{Initial: time.Second, Factor: 2, Fast: 2, Period: 3 * time.Second, Jitter: 0.1}
	settings.Verify, settings.Timeout = 4*time.Second, 5*time.Second
	if c.Node != "n" || c.ViaStatus || c.Condition != "a.io/b" || c.Machine.Settings != settings || c.Machine.Record != 7 ||
		c.Client.CoreV1().RESTClient().GetRateLimiter().QPS() != 50 || !wants(c, web, nil) || wants(c, map[string]string{"b": ""}, web) {
		t.Errorf("with every flag: %+v", c)
	}
}

func TestAgentAndUninstallNameBadInput(t *testing.T) {
	const agent = "agent --object=no-such.o --xdp=x "
	for _, test := range []struct{ env, args, want string }{
		{"", "agent", "--object is required"},
		{"", "agent --object=x.o", "nothing to attach"},
		{"", agent + "--inbound=a --tc-peer-egress=b", "with --inbound, leave out"},
		{"", agent + "--outbound=a --tc=b", "with --outbound, leave out"},
		{"", agent + "--xdp-mode=native", `--xdp-mode must be auto, driver or generic, not "native"`},
		{"", "agent --object=x.o --inbound=a --xdp-netlink", "--xdp-netlink needs --xdp"},
		{"", agent + "--observe --gate=nri", "with --observe, leave out --gate"},
		{"", "agent --object=x.o --control-map=m --observe", "--observe needs a program"},
		{"", agent + "--part=a", `--part "a": want NAME=KIND:PROGRAM`},
		{"", agent + "--part=a=xdp:b", "KIND is inbound, outbound or cgroup"},
		{"", agent + "--part=a=inbound:", "want NAME=KIND:PROGRAM"},
		{"", agent + "--part=a=inbound:b,inbound:c", "it has two inbound programs"},
		{"", agent + "--part=../a=inbound:b", `"../a" is no name for a part`},
		{"", agent + "--part=tc=inbound:b", `the name "tc" belongs to`},
		{"", agent + "--part=ip-map=inbound:b", `the name "ip-map" belongs to`},
		{"", agent + "--part=a=inbound:b --part=a=outbound:c", "the name is given twice"},
		{"", "uninstall --cgroup-root=cgroup", `--cgroup-root is "cgroup"`},
		{"", agent + "--tc-mode=", `--tc-mode must be auto, tcx or cls_bpf, not ""`},
		{"", agent + "--tc-priority=0", "--tc-priority must be between 1 and 65535"},
		{"", agent + "--tc-priority=65536", `invalid argument "65536" for "--tc-priority"`},
		{"", agent + "--interfaces=eth[0", `--interfaces has "eth[0"`},
		{"", agent + "--interfaces=eth0,", `--interfaces has ""`},
		{"", agent + "--exclude-interfaces=eth0:1", `--exclude-interfaces has "eth0:1"`},
		{"", agent + "--retry-initial=0", "--retry-initial must be positive"},
		{"", agent + "--retry-period=-1s", "--retry-period must be positive"},
		{"", agent + "--retry-fast=-1", "--retry-fast must not be negative"},
		{"", agent + "--verify=0", "--verify must be positive"},
		{"", agent + "--call-timeout=0", "--call-timeout must be positive"},
		{"", agent + "--call-timeout=2s --api-qps=1", "--call-timeout must be above the 6s"},
		{"", agent + "--record=-1", "--record must not be negative"},
		{"", agent + "--api-qps=NaN", "--api-qps must be between"},
		{"", agent + "--preset=istio", `--preset must be kmesh, not "istio"`},
		{"", agent + "--preset=kmesh --opt-in=a", "[opt-in preset] were all set"},
		{"", agent + "--opt-in=!a", "needs no label"},
		{"", agent + "--patch-via=nodes", `not "nodes"`},
		{"", agent + "--annotation=key", `--annotation is "key": want key=value`},
		{"", agent + "--annotation=", "want key=value, or give --no-annotation"},
		{"", agent + "--no-annotation --annotation=a=b", "with --no-annotation, leave out --annotation"},
		{"", "uninstall --no-annotation --patch-via=pods", "with --no-annotation, leave out --patch-via"},
		{"", agent + "--condition=Ready", `--condition "Ready" needs a domain`},
		{"", agent + "--node=\x1b[2J", `--node "\x1b[2J" is not a node's name`},
		{"", agent + "--kubeconfig=no-such-file", "read the kubeconfig"},
		{"NODE_NAME=", agent, "give --node, or set NODE_NAME"},
		{"KUBECONFIG=", agent, "give --kubeconfig, or set KUBECONFIG"},
		{"KUBECONFIG=no-such-file", agent, `["no-such-file"] is missing`},
		{"", agent + "--gate=CNI", `--gate must be cni or nri, not "CNI"`},
		{"", agent + "--gate=cni --gate-socket=gate.sock", `--gate-socket "gate.sock" is not an absolute path`},
		{"", agent + "--gate=cni --gate-socket=/" + strings.Repeat("x", 107), "--gate-socket has 108 bytes"},
		{"", agent + "--gate=cni --cni-conf-dir=", "--cni-conf-dir is empty"},
		{"", agent + "--gate=cni --gate-wait=0", "--gate-wait must be positive"},
		{"", agent + "--gate=cni --gate-wait=2m", "--gate-wait must be between"},
		{"", agent + "--gate=cni --gate-exempt=a,B", `--gate-exempt has "B", which is not a namespace's name`},
		{"", agent + "--gate=nri --gate-exempt=*", `--gate-exempt has "*"`},
		{"", agent + "--gate=nri --nri-socket=", "--nri-socket is empty"},
		{"", agent + "--gate=nri --gate-fail-open", "--gate-fail-open needs --gate cni"},
		{"", agent + "--remove-taint=a.io/b", "--remove-taint needs --gate"},
		{"", agent + "--gate=cni --remove-taint=a.io/b:NoSchedule", `--remove-taint "a.io/b:NoSchedule" is not a taint's key`},
		{"", "doctor --status-address= --tc-mode=bpf", `--tc-mode must be auto, tcx or cls_bpf, not "bpf"`},
		{"", "doctor --status-address=nowhere", `--status-address "nowhere"`},
		{"", "doctor --gate=both", `--gate must be cni or nri, not "both"`},
		{"", "uninstall --gate-socket=gate.sock", "not an absolute path"},
		{"", "uninstall --timeout=0", "--timeout must be positive"},
		{"", "uninstall --annotation=", "want key=value"},
		{"NODE_NAME=", "uninstall", "give --node"},
	} {
		outsideACluster(t)
		if name, value, ok := strings.Cut(test.env, "="); ok {
			t.Setenv(name, value)
		}
		args := strings.Fields(test.args)
		_, err := runCLI(t, slices.Insert(args, 1, tempCNIPaths(t).flags()...)...)
		if exitStatusOf(err) != exitInvalid || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%s %q: %v, want the status 2 and %q", test.env, test.args, err, test.want)
		}
	}
}

func TestTheManualHasExactlyTheAgentsFlags(t *testing.T) {
	manual, err := os.ReadFile("../../docs/reference/agent.md")
	if err != nil {
		t.Fatal(err)
	}
	flag := regexp.MustCompile(`--[a-z-]+`)
	var documented, actual []string
	for _, cell := range regexp.MustCompile("(?m)^\\| `--[^|]*").FindAllString(string(manual), -1) {
		documented = append(documented, flag.FindAllString(cell, -1)...)
	}
	for _, start := range regexp.MustCompile(`(?m)^ {6}--\S+`).FindAllString(newAgentCommand().Flags().FlagUsages(), -1) {
		actual = append(actual, strings.TrimSpace(start))
	}
	if slices.Sort(documented); !slices.Equal(documented, actual) {
		t.Errorf("the manual has %q, and the agent %q", documented, actual)
	}
}
