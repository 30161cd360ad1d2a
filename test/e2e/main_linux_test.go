package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/podenroll/podenroll/internal/testnet"
)

func TestMain(m *testing.M) { testnet.Main(m) }

// TestCluster shares one API server between its subtests. Each has a node and a
// namespace of its own.
func TestCluster(t *testing.T) {
	testnet.Require(t)
	apiserver, etcd := findServer(t, "kube-apiserver"), findServer(t, "etcd")
	bin := t.TempDir()
	if out, err := exec.Command("go", "build", "-buildvcs=false", testnet.SparingBuildFlag, "-o", bin, "../../cmd/...", "../../examples/authz").CombinedOutput(); err != nil {
		t.Fatalf("go build: %v\n%s", err, out)
	}
	// This makes room for a service account's token, and hides the machine's own
	// netns folders, so that only /proc leads to a pod.
	must(t, unix.Mount("tmpfs", "/var/run", "tmpfs", 0, "mode=0755"))
	c := startCluster(t, apiserver, etcd, bin)

	for _, test := range []struct {
		name string
		run  func(*node)
	}{
		{"LabelAndUnlabel", testLabelAndUnlabel},
		{"KillAndUpgrade", testKillAndUpgrade},
		{"RolloutBetweenHooks", testRolloutBetweenHooks()},
		{"RolloutBetweenFilters", testRolloutBetweenHooks("--tc-mode=cls_bpf", "--tc-priority=7", "--interfaces=eth*")},
		{"UpgradeWithAControlMap", testUpgradeWithAControlMap},
		{"FailedUpgradeKeepsPodsReady", testFailedUpgradeKeepsPodsReady},
		{"RebootWithABlockedAttach", testRebootWithABlockedAttach},
		{"RecordAndReplay", testRecordAndReplay},
		{"Verdicts", testVerdicts},
		{"NoAnnotation", testNoAnnotation},
		{"Observe", testObserve},
		{"StaticPod", testStaticPod},
		{"SameNameViaStatus", testSameName("pods/status")},
		{"SameNameViaPods", testSameName("pods")},
		{"StaleCache", testStaleCache},
		{"TakeOver", testTakeOver},
		{"Uninstall", testUninstall},
		{"SecondAgentWaits", testSecondAgentWaits},
		{"EmbeddingExample", testEmbeddingExample},
		{"RoleIsTheLeast", testRoleIsTheLeast},
		{"AdmissionPolicy", testAdmissionPolicy},
		{"WithoutRBAC", testWithoutRBAC},
		{"PatchRevoked", testPatchRevoked},
		{"FullNode", testFullNode},
		{"APIServerComesAndGoes", testAPIServerComesAndGoes},
		{"EagerStart", testEagerStart},
		{"GateThenTaint", testGateThenTaint},
		{"GateWithoutTheAPIServer", testGateWithoutTheAPIServer},
		{"GateInAVM", testGateInAVM},
	} {
		t.Run(test.name, func(t *testing.T) { test.run(newNode(t, c)) })
	}
}

func findServer(t *testing.T, name string) string {
	t.Helper()
	if dir := os.Getenv("KUBEBUILDER_ASSETS"); dir != "" {
		name = filepath.Join(dir, name)
	}
	path, err := exec.LookPath(name)
	if err != nil {
		cannotRun(t, err.Error()+": scripts/e2e.sh finds or installs it")
	}
	return path
}

func cannotRun(t *testing.T, why string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatal("CI must run this test: " + why)
	}
	t.Skip(why)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// eventually polls until done. Only a fault takes the whole time.
func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	poll, limit := time.NewTicker(20*time.Millisecond), time.After(100*time.Second)
	defer poll.Stop()
	for !done() {
		select {
		case <-poll.C:
		case <-limit:
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
