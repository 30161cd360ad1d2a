package dataplane_test

import (
	"context"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel"
	"github.com/podenroll/podenroll/backend/kernel/kerneltest"
	"github.com/podenroll/podenroll/examples/internal/nodetest"
	"github.com/podenroll/podenroll/examples/redirector/internal/dataplane"
	"github.com/podenroll/podenroll/examples/redirector/internal/proxy"
	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/internal/testnet"
	"github.com/podenroll/podenroll/retry"
)

func TestMain(m *testing.M) { kerneltest.Main(m) }

// describe is that of ../../enroll.go.
func describe(cfg kernel.Config, tables dataplane.PodTables, set dataplane.HostSet, to dataplane.Proxy) kernel.Config {
	cfg.Steps = map[string]backend.Step{
		"set":       dataplane.Membership{Set: set},
		"hand-over": dataplane.HandOver{Proxy: to},
		"rules":     dataplane.Redirect{Tables: tables},
	}
	cfg.Plan = []kernel.Part{
		{Name: "set"},
		{Name: "hand-over"},
		{Name: "rules", After: []string{"set", "hand-over"}}, // or they would redirect to nobody
	}
	return cfg
}

// serve answers each connection with the address from which it came.
func serve(t *testing.T, pod *kerneltest.Pod, port string) (listener net.Listener) {
	nodetest.Must(t, pod.Do(func() (err error) {
		listener, err = net.Listen("tcp4", ":"+port)
		return err
	}))
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_, _ = io.WriteString(conn, conn.RemoteAddr().(*net.TCPAddr).IP.String())
			_ = conn.Close()
		}
	}()
	return listener
}

// Where the server sees a connection come from. The proxy's come from the pod itself.
const webIP, clientIP, hostIP, nobody = "10.0.0.1", "10.0.0.2", "169.254.1.1", ""

func seenAs(inside func(func() error) error, port string) string {
	var source []byte
	_ = inside(func() error { // a failure leaves nobody
		conn, err := net.DialTimeout("tcp4", net.JoinHostPort(webIP, port), 5*time.Second)
		if err != nil {
			return err
		}
		defer conn.Close()
		_ = conn.SetDeadline(time.Now().Add(5 * time.Second))
		source, err = io.ReadAll(conn)
		return err
	})
	return string(source)
}

func TestRedirectorOnTheKernel(t *testing.T) {
	testnet.RequireVM(t) // for nftables
	node := kerneltest.NewNode(t)
	web, client := node.NewPod("web", netip.MustParseAddr(webIP)), node.NewPod("client", netip.MustParseAddr(clientIP))
	unplug := nodetest.Route(t, web)
	nodetest.Route(t, client)
	servers := []net.Listener{serve(t, web, "80"), serve(t, web, "22")}
	onHost := func(fn func() error) error { return fn() }
	await := func(when, port80, port22, probe string) {
		t.Helper()
		want := [...]string{port80, port22, probe}
		nodetest.Eventually(t, when, func() bool {
			return want == [...]string{seenAs(client.Do, "80"), seenAs(client.Do, "22"), seenAs(onHost, "80")}
		})
	}
	await("all is direct before the daemon", clientIP, clientIP, hostIP)

	to := proxy.Client{Socket: filepath.Join(t.TempDir(), "proxy")}
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	nodetest.Must(t, err)
	defer log.Close()
	startProxy := func() (stop func()) {
		return nodetest.Start(t, func(ctx context.Context) error {
			return proxy.Serve(ctx, to.Socket, slog.New(slog.NewTextHandler(log, nil)))
		})
	}
	start := func(pods ...fsm.Pod) (*fsm.Machine, func()) {
		cfg := describe(node.Config(kernel.Config{}), dataplane.NFT{}, dataplane.NFT{}, to)
		quick := retry.Policy{Initial: 100 * time.Millisecond, Factor: 1, Period: 100 * time.Millisecond}
		return nodetest.StartMachine(t, cfg, fsm.Settings{Retry: quick, Verify: time.Hour}, pods...) // no check comes to help
	}
	object := fsm.Pod{
		UID: "web", Namespace: "shop", Name: "web", IPs: web.IPs, NetnsPath: web.NetnsPath, Intent: fsm.Wanted,
		Details: &backend.Details{ServiceAccount: "frontend", Annotations: map[string]string{dataplane.DirectPorts: "22"}},
	}
	machine, stop := start(object)
	nodetest.Eventually(t, "the hand-over fails", func() bool {
		status, _ := machine.Status("web")
		return status.Op == backend.AttachOp("hand-over")
	})
	await("nothing is redirected before the hand-over", clientIP, clientIP, dataplane.ProbeSource)

	stopProxy := startProxy()
	nodetest.AwaitEnforced(t, machine, "web")
	await("all but the annotation's port and probes go through the proxy", webIP, clientIP, dataplane.ProbeSource)
	logged, err := os.ReadFile(log.Name())
	if err != nil || !strings.Contains(string(logged), "namespace=shop name=web serviceAccount=frontend from="+clientIP) {
		t.Errorf("the proxy does not know whose connection it carried: %s (error: %v)", logged, err)
	}

	stopProxy()
	startProxy()
	await("the new proxy does not serve the pod by itself", nobody, clientIP, dataplane.ProbeSource)
	nodetest.Start(t, func(ctx context.Context) error {
		to.Watch(ctx, func() { machine.Lost("hand-over", "") })
		return nil
	})
	await("the pod is handed over again", webIP, clientIP, dataplane.ProbeSource)

	object.Details = &backend.Details{ServiceAccount: "frontend", Annotations: map[string]string{dataplane.DirectPorts: "80"}}
	nodetest.Must(t, machine.Update(object))
	machine.Hint("web")
	await("the rules follow the annotation", clientIP, webIP, dataplane.ProbeSource)

	object.Intent = fsm.Unwanted
	nodetest.Must(t, machine.Update(object))
	await("all is direct after an opt-out", clientIP, clientIP, hostIP)
	object.Intent = fsm.Wanted
	nodetest.Must(t, machine.Update(object))
	await("the pod is back", clientIP, webIP, dataplane.ProbeSource)

	// The pod goes while no daemon runs. Only the proxy keeps its namespace alive.
	stop()
	for _, server := range servers {
		nodetest.Must(t, server.Close())
	}
	unplug()
	node.Destroy(web)
	left := func() [2]bool {
		inSet, err := dataplane.NFT{}.Has(t.Context(), web.IPs[0])
		nodetest.Must(t, err)
		inProxy, err := to.Has(t.Context(), proxy.Sandbox{Cookie: web.Sandbox.Cookie})
		nodetest.Must(t, err)
		return [2]bool{inSet, inProxy}
	}
	if got := left(); got != [2]bool{true, true} {
		t.Fatalf("before the restart, the set and the proxy have the pod: %v", got)
	}
	start()
	nodetest.Eventually(t, "the set and the proxy have lost the pod", func() bool { return left() == [2]bool{} })
}
