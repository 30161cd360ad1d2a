package nri

import (
	"context"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/containerd/nri/pkg/adaptation"
	"github.com/containerd/nri/pkg/api"

	"github.com/podenroll/podenroll/clock"
	"github.com/podenroll/podenroll/gate"
)

const (
	// runtimeLimit is twice the default, for the sake of a busy machine.
	runtimeLimit = 4 * time.Second
	// patience is how long a test waits for what must happen. Only a fault takes it all.
	patience = time.Minute
)

func TestMain(m *testing.M) {
	adaptation.SetPluginRequestTimeout(runtimeLimit)
	os.Exit(m.Run())
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func receive[T any](t *testing.T, what string, from <-chan T) T {
	t.Helper()
	select {
	case value := <-from:
		return value
	case <-time.After(patience):
		t.Fatalf("gave up waiting for %s", what)
		panic("unreachable")
	}
}

// tempDir has a short name, since a socket's path takes only about 100 bytes.
func tempDir(t *testing.T) string {
	dir, err := os.MkdirTemp("", "nri")
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(dir)) })
	return dir
}

// runtime is the runtime's half of NRI, as containerd embeds it. Plugins reach it through
// a relay, which can cut their connections as the runtime's exit would.
type runtime struct {
	t      *testing.T
	dir    string
	nri    *adaptation.Adaptation
	synced chan error // gets the result of each plugin's Synchronize

	mu     sync.Mutex
	listed []*api.PodSandbox
	conns  []net.Conn
}

func newRuntime(t *testing.T, listed ...*api.PodSandbox) *runtime {
	return newRuntimeWith(t, nil, listed...)
}

func newRuntimeWith(t *testing.T, options []adaptation.Option, listed ...*api.PodSandbox) *runtime {
	r := &runtime{t: t, dir: tempDir(t), listed: listed, synced: make(chan error, 100)}
	noUpdates := func(context.Context, []*api.ContainerUpdate) ([]*api.ContainerUpdate, error) { return nil, nil }
	options = append(options, adaptation.WithSocketPath(filepath.Join(r.dir, "inner.sock")),
		adaptation.WithPluginPath(filepath.Join(r.dir, "plugins")), adaptation.WithPluginConfigPath(filepath.Join(r.dir, "conf.d")))
	var err error
	r.nri, err = adaptation.New("test", "1", r.synchronize, noUpdates, options...)
	must(t, err)
	must(t, r.nri.Start())
	t.Cleanup(r.nri.Stop)
	must(t, <-r.synced) // that of the plugins which it would launch itself
	return r
}

func (r *runtime) socket() string { return filepath.Join(r.dir, "nri.sock") }

// listen makes the socket.
func (r *runtime) listen() {
	listener, err := net.Listen("unix", r.socket())
	must(r.t, err)
	r.t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			outer, err := listener.Accept()
			if err != nil {
				return
			}
			r.relay(outer)
		}
	}()
}

func (r *runtime) relay(outer net.Conn) {
	inner, err := net.Dial("unix", filepath.Join(r.dir, "inner.sock"))
	if err != nil {
		outer.Close()
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.conns = append(r.conns, outer, inner)
	forward := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		to.Close()
	}
	go forward(inner, outer)
	go forward(outer, inner)
}

// restart cuts the connections, and has a new list of sandboxes from then on.
func (r *runtime) restart(listed ...*api.PodSandbox) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.listed = listed
	for _, conn := range r.conns {
		conn.Close()
	}
	r.conns = nil
}

func (r *runtime) synchronize(ctx context.Context, tell adaptation.SyncCB) error {
	r.mu.Lock()
	listed := r.listed
	r.mu.Unlock()
	_, err := tell(ctx, listed, nil)
	r.synced <- err
	return err
}

func (r *runtime) awaitPlugin() {
	r.t.Helper()
	must(r.t, receive(r.t, "a plugin", r.synced))
}

// As in containerd, each request waits for a plugin that is being taken on.

func (r *runtime) runPod(pod *api.PodSandbox) error {
	defer r.nri.BlockPluginSync().Unblock()
	return r.nri.RunPodSandbox(r.t.Context(), &adaptation.RunPodSandboxRequest{Pod: pod})
}

func (r *runtime) createContainer(pod *api.PodSandbox) error {
	defer r.nri.BlockPluginSync().Unblock()
	container := &api.Container{Id: "app-in-" + pod.Id, PodSandboxId: pod.Id, Name: "app"}
	_, err := r.nri.CreateContainer(r.t.Context(), &api.CreateContainerRequest{Pod: pod, Container: container})
	return err
}

func (r *runtime) stopPod(pod *api.PodSandbox) error {
	defer r.nri.BlockPluginSync().Unblock()
	return r.nri.StopPodSandbox(r.t.Context(), &adaptation.StopPodSandboxRequest{Pod: pod})
}

func (r *runtime) removePod(pod *api.PodSandbox) error {
	defer r.nri.BlockPluginSync().Unblock()
	return r.nri.RemovePodSandbox(r.t.Context(), &adaptation.RemovePodSandboxRequest{Pod: pod})
}

// questions are the requests whose refusal holds a pod.
var questions = map[string]func(*runtime, *api.PodSandbox) error{
	"RunPodSandbox":   (*runtime).runPod,
	"CreateContainer": (*runtime).createContainer,
}

// newPod returns a live sandbox with a network of its own. Its ID is the pod's name.
func newPod(name string) *api.PodSandbox {
	return &api.PodSandbox{
		Id: name, Uid: "uid-" + name, Namespace: "shop", Name: name, Pid: 4321, Ips: []string{"10.244.0.7"},
		Linux: &api.LinuxPodSandbox{Namespaces: []*api.LinuxNamespace{{Type: "mount"}, {Type: "network", Path: "/var/run/netns/" + name}}},
	}
}

// keeper records its calls. They are in the channels before the runtime has its answer.
type keeper struct {
	verdict  func(context.Context, gate.Sandbox) error // nil admits all
	asked    chan gate.Sandbox
	released chan gate.Sandbox
}

func newKeeper(verdict func(context.Context, gate.Sandbox) error) *keeper {
	return &keeper{verdict: verdict, asked: make(chan gate.Sandbox, 1000), released: make(chan gate.Sandbox, 1000)}
}

func always(err error) func(context.Context, gate.Sandbox) error {
	return func(context.Context, gate.Sandbox) error { return err }
}

// stuckUntil ignores its context, and admits the sandbox in the end.
func stuckUntil(free <-chan struct{}) func(context.Context, gate.Sandbox) error {
	return func(context.Context, gate.Sandbox) error {
		<-free
		return nil
	}
}

func (k *keeper) Admit(ctx context.Context, sandbox gate.Sandbox) error {
	k.asked <- sandbox
	if k.verdict == nil {
		return nil
	}
	return k.verdict(ctx, sandbox)
}

func (k *keeper) Release(sandbox gate.Sandbox) { k.released <- sandbox }

// daemon is a call of Run.
type daemon struct {
	ready chan struct{}
	log   lineWriter
	// stop returns once Run has.
	stop func()
}

type lineWriter chan string

func (w lineWriter) Write(line []byte) (int, error) {
	select {
	case w <- string(line):
	default:
	}
	return len(line), nil
}

func startDaemon(t *testing.T, timers clock.Clock, k gate.Keeper, config Config) *daemon {
	d := &daemon{ready: make(chan struct{}), log: make(lineWriter, 1000)}
	config.Logger = slog.New(slog.NewTextHandler(d.log, nil))
	config.OnReady = func() { close(d.ready) } // a second call would panic
	ctx, cancel := context.WithCancel(context.Background())
	result := make(chan error, 1)
	go func() { result <- run(ctx, timers, k, config) }()
	d.stop = sync.OnceFunc(func() {
		cancel()
		must(t, receive(t, "the end of Run", result))
	})
	t.Cleanup(d.stop)
	return d
}

// startGate returns once the gate is in place. The namespace "system" is exempt.
func startGate(t *testing.T, timers clock.Clock, k gate.Keeper, listed ...*api.PodSandbox) (*runtime, *daemon) {
	t.Helper()
	r := newRuntime(t, listed...)
	r.listen()
	return r, r.connect(timers, k)
}

// connect starts a daemon, and returns once its gate is in place.
func (r *runtime) connect(timers clock.Clock, k gate.Keeper) *daemon {
	r.t.Helper()
	d := startDaemon(r.t, timers, k, Config{Socket: r.socket(), Exempt: []string{"system"}})
	r.awaitPlugin()
	receive(r.t, "OnReady", d.ready)
	return d
}

func newFakeClock() *clock.Fake { return clock.NewFake(time.Unix(0, 0)) }

// awaitTimer waits until a timer is set.
func awaitTimer(t *testing.T, timers *clock.Fake) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	must(t, timers.WaitForTimers(ctx, 1))
}

// awaitLog reads the log up to a line with the text.
func (d *daemon) awaitLog(t *testing.T, text string) {
	t.Helper()
	for {
		if strings.Contains(receive(t, "the log line "+text, d.log), text) {
			return
		}
	}
}
