package main

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"

	"github.com/podenroll/podenroll/backend/kernel"
	"github.com/podenroll/podenroll/gate"
	"github.com/podenroll/podenroll/gate/cni"
	"github.com/podenroll/podenroll/retry"
)

const primaryConfig = `{"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "bridge"}]}`

// tempCNIPaths keeps a test away from the machine's own folders.
func tempCNIPaths(t *testing.T) cniPaths {
	t.Helper()
	root, err := os.MkdirTemp("", "cni") // t.TempDir can be too long for a socket
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(root) })
	p := cniPaths{confDir: filepath.Join(root, "net.d"), binDir: filepath.Join(root, "bin"), socket: filepath.Join(root, "gate.sock")}
	if err := errors.Join(os.Mkdir(p.confDir, 0o755), os.WriteFile(p.primary(), []byte(primaryConfig), 0o644),
		os.Mkdir(p.binDir, 0o755), os.WriteFile(filepath.Join(p.binDir, "bridge"), nil, 0o755)); err != nil {
		t.Fatal(err)
	}
	return p
}

func (p cniPaths) primary() string { return filepath.Join(p.confDir, "10-pods.conflist") }

func (p cniPaths) flags() []string {
	return []string{"--cni-conf-dir=" + p.confDir, "--cni-bin-dir=" + p.binDir, "--gate-socket=" + p.socket}
}

// startGate returns once the gate is in place. Nothing runs its plugin or asks its keeper.
func startGate(t *testing.T, config cni.Config) (stop func()) {
	t.Helper()
	config.Plugin = filepath.Join(t.TempDir(), "plugin")
	if err := os.WriteFile(config.Plugin, []byte("program"), 0o755); err != nil {
		t.Fatal(err)
	}
	ready, done := make(chan struct{}), make(chan struct{})
	config.Logger, config.OnReady = slog.New(slog.DiscardHandler), func() { close(ready) }
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	go func() {
		defer close(done)
		if err := cni.Run(ctx, struct{ gate.Keeper }{}, config); err != nil {
			t.Error(err)
		}
	}()
	stop = func() { cancel(); <-done }
	t.Cleanup(stop)
	select {
	case <-ready:
	case <-done:
		t.Fatal("the gate never was in place")
	}
	return stop
}

func TestGateFlagsReachTheConfig(t *testing.T) {
	parse := func(flags ...string) cni.Config {
		o, cmd := &gateOptions{}, &cobra.Command{}
		o.addFlags(cmd)
		if err := errors.Join(cmd.ParseFlags(flags), o.check()); err != nil {
			t.Fatal(err)
		}
		return o.cniConfig()
	}
	c := parse("--gate=cni")
	if c.ConfDir != "/etc/cni/net.d" || c.BinDir != "/opt/cni/bin" || c.Socket != "/run/podenroll/gate.sock" ||
		!slices.Equal(c.Exempt, []string{"kube-system"}) || c.Wait != 5*time.Second || c.FailOpen || c.TrustBinDir {
		t.Errorf("the defaults: %+v", c)
	}
	c = parse("--gate=cni", "--cni-conf-dir=/a", "--cni-bin-dir=/b", "--gate-socket=/c", "--gate-exempt=d,e", "--gate-exempt=f", "--gate-wait=1s", "--gate-fail-open", "--cni-trust-bin-dir")
	if c.ConfDir != "/a" || c.BinDir != "/b" || c.Socket != "/c" || !slices.Equal(c.Exempt, []string{"d", "e", "f"}) || c.Wait != time.Second || !c.FailOpen || !c.TrustBinDir {
		t.Errorf("with every flag: %+v", c)
	}
	if c = parse("--gate=cni", "--gate-exempt="); c.Exempt == nil || len(c.Exempt) > 0 {
		t.Errorf("an empty --gate-exempt gives %#v", c.Exempt)
	}
}

func TestOnlyAGatedAgentWaitsForEverForTheAPIServer(t *testing.T) {
	outsideACluster(t)
	if s := agentConfig(t).Startup; s.Policy != (retry.Policy{}) {
		t.Errorf("without a gate the start-up is not the library's: %+v", s)
	}
	for _, kind := range []string{gateCNI, gateNRI} {
		if s := agentConfig(t, "--gate="+kind).Startup; s.Policy.Validate() != nil || s.Attempts != 0 {
			t.Errorf("%s: %+v", kind, s)
		}
	}
}

func TestUninstallRestoresTheCNIConfigWithoutACluster(t *testing.T) {
	outsideACluster(t)
	t.Setenv("KUBECONFIG", "")
	paths := tempCNIPaths(t)
	isRestored := func() bool {
		text, err := os.ReadFile(paths.primary())
		_, binaryErr := os.Stat(filepath.Join(paths.binDir, "podenroll-cni"))
		return err == nil && string(text) == primaryConfig && errors.Is(binaryErr, fs.ErrNotExist)
	}
	stop := startGate(t, paths.config())
	_, err := runCLI(t, append([]string{"uninstall", "--timeout=10ms"}, paths.flags()...)...)
	if exitStatusOf(err) != exitFailed || !strings.Contains(err.Error(), "another daemon") || !strings.Contains(err.Error(), "give --kubeconfig") || isRestored() {
		t.Errorf("beside a running agent: %v, and restored is %v", err, isRestored())
	}
	stop()
	for _, bad := range []string{"--annotation=", "--preset=x", "--patch-via=x", "--condition=a b", "--api-qps=0", "--pin-path=x", "--take-over="} {
		_, err = runCLI(t, append([]string{"uninstall", bad}, paths.flags()...)...)
		if flag, _, _ := strings.Cut(bad, "="); err == nil || !strings.Contains(err.Error(), flag) || isRestored() {
			t.Fatalf("%s: %v, and restored is %v", bad, err, isRestored())
		}
	}
	_, err = runCLI(t, append([]string{"uninstall"}, paths.flags()...)...)
	if err == nil || !strings.Contains(err.Error(), "give --kubeconfig") || !isRestored() {
		t.Errorf("%v, and restored is %v", err, isRestored())
	}
}

func TestDoctorTellsWhetherTheGateIsInTheChain(t *testing.T) {
	paths := tempCNIPaths(t)
	d := gateDoctor{gateChoice{paths: paths, nriSocket: filepath.Join(filepath.Dir(paths.socket), "nri.sock")}}
	want := func(kind, verdicts string) {
		t.Helper()
		d.kind = kind
		checks, err := d.checks(t.Context())
		var got []string
		for _, c := range checks {
			got = append(got, c.Name+" "+string(c.Verdict))
			if (c.Advice == "") != (c.Verdict == kernel.CheckOK) {
				t.Errorf("the advice of %+v", c)
			}
		}
		if text, _ := json.Marshal(checks); err != nil || strings.Join(got, ", ") != verdicts {
			t.Errorf("%v: %s\nwant %s", err, text, verdicts)
		}
	}
	want(gateNone, "gate warning")
	want(gateCNI, "gate chain failed, gate binary failed, gate socket failed")

	stop := startGate(t, paths.config())
	want(gateNone, "gate chain ok, gate binary ok, gate socket ok, gate calls warning")
	stop()
	want(gateNone, "gate chain ok, gate binary ok, gate socket failed")

	config := paths.config()
	config.FailOpen = true
	stop = startGate(t, config)
	want(gateCNI, "gate chain ok, gate binary ok, gate socket ok, gate calls warning, gate mode warning")
	stop()

	first := strings.Replace(primaryConfig, "pods", "other", 1)
	if err := os.WriteFile(filepath.Join(paths.confDir, "05-other.conflist"), []byte(first), 0o644); err != nil {
		t.Fatal(err)
	}
	want(gateNone, "gate chain failed, gate binary ok, gate socket failed")

	want(gateNRI, "gate socket failed, gate chain warning")
	runtime, err := net.Listen("unix", d.nriSocket)
	if err != nil {
		t.Fatal(err)
	}
	defer runtime.Close()
	want(gateNRI, "gate socket ok, gate chain warning")
}

func TestDoctorTellsWhenTheRuntimeLastCalled(t *testing.T) {
	check := lastCallCheck(time.Date(2020, 1, 2, 3, 4, 5, 0, time.UTC))
	if check.Verdict != kernel.CheckOK || !strings.Contains(check.Found, "at 2020-01-02T03:04:05Z") {
		t.Errorf("%+v", check)
	}
}
