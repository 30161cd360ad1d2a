package cni_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/containernetworking/cni/libcni"
	"github.com/containernetworking/cni/pkg/types"

	"github.com/podenroll/podenroll/gate"
	"github.com/podenroll/podenroll/gate/cni"
)

// imageFlags are those with which make image-binary builds the plugin.
const imageFlags = "-trimpath -ldflags '-s -w'"

// pluginPath is the real plugin, built once.
var pluginPath string

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "plugin")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	pluginPath = filepath.Join(dir, "podenroll-cni")
	build := exec.Command("sh", "-c", `CGO_ENABLED=0 go build `+imageFlags+` -o "$0" ../../cmd/podenroll-cni`, pluginPath)
	if out, err := build.CombinedOutput(); err != nil {
		panic(fmt.Sprintf("%v\n%s", err, out))
	}
	m.Run()
}

// node has a runtime, made of libcni, and a primary plugin that only prints a result.
type node struct {
	*testing.T
	config  cni.Config
	keeper  *keeper
	runtime *libcni.CNIConfig
}

func newNode(t *testing.T, version string) *node {
	root, err := os.MkdirTemp("", "cni") // t.TempDir can be too long for a socket
	n := &node{T: t, keeper: &keeper{}}
	n.must(err)
	t.Cleanup(func() { n.must(os.RemoveAll(root)) })
	n.config = cni.Config{
		ConfDir: filepath.Join(root, "net.d"), BinDir: filepath.Join(root, "bin"), Socket: filepath.Join(root, "run", "gate.sock"),
		Plugin: pluginPath, Wait: time.Millisecond, Logger: slog.New(slog.DiscardHandler),
	}
	n.runtime = libcni.NewCNIConfigWithCacheDir([]string{n.config.BinDir}, filepath.Join(root, "cache"), nil)
	n.must(errors.Join(os.Mkdir(n.config.ConfDir, 0o755), os.Mkdir(n.config.BinDir, 0o755)))
	n.must(os.WriteFile(filepath.Join(n.config.BinDir, "primary"), []byte("#!/bin/sh\necho '"+result(version)+"'\n"), 0o755))
	n.must(os.WriteFile(n.primary(), fmt.Appendf(nil, `{"cniVersion": %q, "name": "pods", "plugins": [{"type": "primary"}]}`, version), 0o644))
	return n
}

func result(version string) string {
	return `{"cniVersion":"` + version + `","interfaces":[{"name":"eth0","sandbox":"/no/netns"}],` +
		`"ips":[{"version":"4","interface":0,"address":"10.0.0.2/24"},{"version":"6","interface":0,"address":"fd00::2/64"}],"dns":{"domain":"d"}}`
}

func (n *node) primary() string { return filepath.Join(n.config.ConfDir, "10-pods.conflist") }

func (n *node) must(err error) {
	n.Helper()
	if err != nil {
		n.Fatal(err)
	}
}

// launch runs the gate. ready is closed by OnReady.
func (n *node) launch() (ready chan struct{}, stop func()) {
	config, done := n.config, make(chan struct{})
	ready = make(chan struct{})
	config.OnReady = func() { close(ready) }
	ctx, cancel := context.WithCancel(n.Context())
	go func() {
		defer close(done)
		if err := cni.Run(ctx, n.keeper, config); err != nil {
			n.Error(err)
		}
	}()
	stop = func() { cancel(); <-done }
	n.Cleanup(stop)
	return ready, stop
}

func (n *node) start() (stop func()) {
	n.Helper()
	ready, stop := n.launch()
	n.eventually("the gate is in place", func() bool { return isClosed(ready) })
	return stop
}

func isClosed(c chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func (n *node) eventually(what string, done func() bool) {
	n.Helper()
	poll, limit := time.NewTicker(2*time.Millisecond), time.After(time.Minute)
	defer poll.Stop()
	for !done() {
		select {
		case <-poll.C:
		case <-limit:
			n.Fatalf("gave up waiting until %s", what)
		}
	}
}

// network is the primary's list without drop-ins, whatever the version of libcni.
func (n *node) network() *libcni.NetworkConfigList {
	n.Helper()
	text, err := os.ReadFile(n.primary())
	n.must(err)
	list, err := libcni.ConfListFromBytes(text)
	n.must(err)
	return list
}

func pod(namespace string) *libcni.RuntimeConf {
	return &libcni.RuntimeConf{
		ContainerID: "sandbox-1", NetNS: "/no/netns", IfName: "eth0",
		Args: [][2]string{{"K8S_POD_NAMESPACE", namespace}, {"K8S_POD_NAME", "web"}, {"K8S_POD_UID", "uid-1"}, {"FOR_ANOTHER", "a=b"}},
	}
}

func (n *node) add(rt *libcni.RuntimeConf) error {
	_, err := n.runtime.AddNetworkList(n.Context(), n.network(), rt)
	return err
}

func (n *node) wantHeld(err error, code uint, text string) {
	n.Helper()
	var failure *types.Error
	if !errors.As(err, &failure) || failure.Code != code || !strings.Contains(err.Error(), text) {
		n.Fatalf("the error is %v (%#v), want the code %d and %q", err, failure, code, text)
	}
}

// runPlugin runs the plugin without libcni, and returns its output.
func runPlugin(command, stdin string, env ...string) (string, error) {
	cmd := exec.Command(pluginPath)
	cmd.Env = append([]string{"CNI_COMMAND=" + command, "CNI_CONTAINERID=c", "CNI_NETNS=/no/netns", "CNI_IFNAME=eth0", "CNI_PATH=/none",
		"CNI_ARGS=K8S_POD_NAMESPACE=shop;K8S_POD_UID=uid-1"}, env...)
	cmd.Stdin = strings.NewReader(stdin)
	out, err := cmd.Output()
	return string(out), err
}

// keeper records its calls, and admits unless it is told otherwise.
type keeper struct {
	mu                 sync.Mutex
	admitted, released []gate.Sandbox
	answer             func(context.Context) error
	unsynced           atomic.Bool
}

func (k *keeper) Synced() bool { return !k.unsynced.Load() }

func (k *keeper) Admit(ctx context.Context, sandbox gate.Sandbox) error {
	k.mu.Lock()
	k.admitted = append(k.admitted, sandbox)
	answer := k.answer
	k.mu.Unlock()
	if _, ok := ctx.Deadline(); !ok {
		return errors.New("there is no deadline")
	}
	if answer == nil {
		return nil
	}
	return answer(ctx)
}

func (k *keeper) Release(sandbox gate.Sandbox) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.released = append(k.released, sandbox)
}

func (k *keeper) setAnswer(answer func(context.Context) error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.answer = answer
}

func (k *keeper) calls() (admitted, released []gate.Sandbox) {
	k.mu.Lock()
	defer k.mu.Unlock()
	return slices.Clone(k.admitted), slices.Clone(k.released)
}

func (k *keeper) admits() int {
	admitted, _ := k.calls()
	return len(admitted)
}
