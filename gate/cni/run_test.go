package cni_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/podenroll/podenroll/gate/cni"
	"github.com/podenroll/podenroll/gate/cni/internal/wire"
)

func TestOnlyItsOwnerCanOpenTheSocket(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0))
	n := newNode(t, "1.0.0")
	n.start()
	for path, want := range map[string]fs.FileMode{n.config.Socket: 0o600, filepath.Dir(n.config.Socket): 0o700} {
		info, err := os.Stat(path)
		n.must(err)
		if info.Mode().Perm() != want {
			t.Errorf("%s has the mode %v, want %v", path, info.Mode(), want)
		}
	}
}

func TestBadRequestsGetAnErrorAndHarmNoOther(t *testing.T) {
	n := newNode(t, "1.0.0")
	n.keeper.setAnswer(func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() })
	n.start()
	silent, err := net.Dial("unix", n.config.Socket)
	n.must(err)
	defer silent.Close()
	for request, want := range map[string]string{
		"\x00\xff garbage":                                          "malformed message",
		`{"op":"ping"}`:                                             "it has no version",
		`"` + strings.Repeat("x", wire.MaxSize):                     "it has over 2097152 bytes",
		`{"version":2,"op":"later"}`:                                `version 1 of the protocol, which has no operation "later"`,
		`{"version":2,"op":"ping","later":1}`:                       "",
		`{"version":1,"op":"start","podUID":"u","timeoutMillis":1}`: "deadline exceeded",
	} {
		conn, err := net.Dial("unix", n.config.Socket)
		n.must(err)
		fmt.Fprint(conn, request)
		response, err := wire.Read[wire.Response](conn)
		conn.Close()
		if err != nil || response.OK != (want == "") || !strings.Contains(response.Error, want) {
			t.Errorf("%.40q: %v: %+v, want %q", request, err, response, want)
		}
	}
	n.keeper.setAnswer(nil)
	n.must(n.add(pod("shop")))
}

func TestACallOfTheDropInEndsTheInlineEntry(t *testing.T) {
	n := newNode(t, "1.0.0")
	stop := n.start()
	n.must(n.add(pod("shop")))
	if r := cni.Inspect(t.Context(), n.config); r.EntryFile != n.primary() || errors.Join(r.ChainErr, r.BinaryErr, r.SocketErr) != nil {
		t.Fatalf("after a call of the inline entry: %+v", r)
	}

	dropIn := filepath.Join(n.config.ConfDir, "pods", "zz-podenroll.conf")
	entry, err := os.ReadFile(dropIn)
	n.must(err)
	_, err = runPlugin("ADD", `{"cniVersion":"1.0.0","name":"pods","prevResult":{},`+string(entry[1:]))
	n.must(err)
	n.eventually("the inline entry is gone", func() bool { return len(n.network().Plugins) == 1 })
	if r := cni.Inspect(t.Context(), n.config); r.EntryFile != dropIn || r.ChainErr != nil {
		t.Errorf("after a call of the drop-in: %+v", r)
	}
	stop()
	if r := cni.Inspect(t.Context(), n.config); r.ChainErr == nil || r.SocketErr == nil || r.BinaryErr != nil {
		t.Errorf("without a daemon nothing vouches for the drop-in: %+v", r)
	}
}

// logLines is a log's destination that can be waited on.
type logLines chan string

func (l logLines) Write(line []byte) (int, error) {
	select {
	case l <- string(line):
	default:
	}
	return len(line), nil
}

// captureLog returns a function that waits for a text in the next gate's log.
func (n *node) captureLog() (await func(text string)) {
	lines := make(logLines, 100)
	n.config.Logger = slog.New(slog.NewTextHandler(lines, nil))
	return func(text string) {
		n.Helper()
		n.eventually("the log has "+text, func() bool { return len(lines) > 0 && strings.Contains(<-lines, text) })
	}
}

func TestTheGateIsNotReadyBeforeThePrimaryIs(t *testing.T) {
	n := newNode(t, "1.0.0")
	n.must(os.Rename(n.primary(), n.primary()+".later"))
	await := n.captureLog()
	ready, _ := n.launch()
	if await("has no CNI configuration yet"); isClosed(ready) {
		t.Fatal("the gate is ready, and in no chain")
	}
	n.must(os.Rename(n.primary()+".later", n.primary()))
	n.eventually("the gate is ready", func() bool { return isClosed(ready) })
	if len(n.network().Plugins) != 2 {
		t.Error("the gate is ready, and not in the chain")
	}
}

func TestASecondDaemonWaitsForTheFirst(t *testing.T) {
	n := newNode(t, "1.0.0")
	stopFirst := n.start()
	n.config.FailOpen = true
	await := n.captureLog()
	ready, _ := n.launch()
	if await("waiting for another daemon"); isClosed(ready) || cni.Inspect(t.Context(), n.config).FailOpen {
		t.Fatal("the second daemon has installed beside the first")
	}
	stopFirst()
	n.eventually("the second daemon is ready", func() bool { return isClosed(ready) })
	if r := cni.Inspect(t.Context(), n.config); !r.FailOpen || r.SocketErr != nil {
		t.Errorf("%+v", r)
	}
}

// leaveSocket leaves a socket's file behind, as a killed daemon does.
func (n *node) leaveSocket() {
	n.must(os.MkdirAll(filepath.Dir(n.config.Socket), 0o700))
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: n.config.Socket})
	n.must(err)
	listener.SetUnlinkOnClose(false)
	n.must(listener.Close())
}

func TestAStaleOrRemovedSocketIsMadeAnew(t *testing.T) {
	n := newNode(t, "1.0.0")
	n.config.Wait = time.Minute
	n.leaveSocket()
	n.start()
	n.must(os.RemoveAll(filepath.Dir(n.config.Socket)))
	n.must(n.add(pod("shop")))
	if n.keeper.admits() != 1 {
		t.Error("the pod passed unasked")
	}
}

func TestRunNamesWhatIsWrongAndInstallsNothing(t *testing.T) {
	for want, spoil := range map[string]func(*node){
		"Config.Socket":          func(n *node) { n.config.Socket = "relative" },
		"Config.Wait":            func(n *node) { n.config.Wait = -1 },
		"Config.Exempt":          func(n *node) { n.config.Exempt = []string{""} },
		"cannot read the plugin": func(n *node) { n.config.Plugin = "" }, // none lies beside the test
		"is empty":               func(n *node) { n.config.Plugin = os.DevNull },
		"no such file":           func(n *node) { n.config.ConfDir += "-typo" },
		"is not a socket":        func(n *node) { n.config.Socket = n.primary() },
		"another process listens": func(n *node) {
			n.config.Socket = filepath.Join(n.config.BinDir, "taken")
			listener, err := net.Listen("unix", n.config.Socket)
			n.must(err)
			n.Cleanup(func() { listener.Close() })
		},
	} {
		n := newNode(t, "1.0.0")
		primary := n.primary()
		spoil(n)
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		err := cni.Run(ctx, n.keeper, n.config)
		cancel()
		if text, _ := os.ReadFile(primary); err == nil || !strings.Contains(err.Error(), want) || len(text) == 0 || strings.Contains(string(text), "podenroll") {
			t.Errorf("the error is %v, want %q; the primary's file is %s", err, want, text)
		}
	}
}

func TestAfterUninstallPodsStartWithoutADaemon(t *testing.T) {
	n := newNode(t, "1.0.0")
	n.must(cni.Uninstall(t.Context(), n.config))
	n.start()()
	n.leaveSocket()
	if n.add(pod("shop")) == nil {
		t.Fatal("the pod is not held to begin with")
	}

	misled := n.config
	misled.ConfDir += "-typo"
	if err := cni.Uninstall(t.Context(), misled); err == nil || cni.Inspect(t.Context(), n.config).BinaryErr != nil {
		t.Errorf("with the wrong folder, the error is %v, or the binary has gone from under its entry", err)
	}

	n.must(cni.Uninstall(t.Context(), n.config))
	n.must(n.add(pod("shop")))
	for _, path := range []string{n.config.Socket, filepath.Join(n.config.BinDir, "podenroll-cni"), filepath.Join(n.config.ConfDir, "pods")} {
		if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%s is left: %v", path, err)
		}
	}
	n.must(cni.Uninstall(t.Context(), misled)) // as on a node without CNI folders
}

func TestOnlyASyncedDaemonMakesAFirstInstall(t *testing.T) {
	n := newNode(t, "1.0.0")
	bare, err := os.ReadFile(n.primary())
	n.must(err)
	isChained := func() bool { return len(n.network().Plugins) == 2 }

	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if err := cni.Run(ended, n.keeper, n.config); err != nil || isChained() {
		t.Fatalf("under a context that has ended: %v, and chained is %v", err, isChained())
	}

	n.keeper.unsynced.Store(true)
	await := n.captureLog()
	ready, stop := n.launch()
	await("until the daemon has its list of pods")
	if r := cni.Inspect(t.Context(), n.config); isChained() || r.SocketErr != nil || !strings.Contains(fmt.Sprint(r.ChainErr), "list of pods") {
		t.Fatalf("before the daemon is synced: %+v", r)
	}
	n.keeper.unsynced.Store(false)
	n.eventually("the gate is ready", func() bool { return isClosed(ready) && isChained() })
	stop()

	// A reboot, at which the primary rewrites its file and the API server is away.
	n.must(os.WriteFile(n.primary(), bare, 0o644))
	n.keeper.unsynced.Store(true)
	ready, _ = n.launch()
	n.eventually("the gate is repaired", isChained)
	if isClosed(ready) {
		t.Error("the gate is ready before the daemon is synced")
	}
}

func TestAWrongBinDirFailsNoPod(t *testing.T) {
	n := newNode(t, "1.0.0")
	n.config.BinDir = t.TempDir()
	await := n.captureLog()
	ready, stop := n.launch()
	await("the first plugin of")
	n.must(n.add(pod("kube-system")))
	if isClosed(ready) {
		t.Error("the gate is ready")
	}
	stop()

	checked := n.config
	n.config.TrustBinDir = true
	n.start()
	if n.add(pod("kube-system")) == nil {
		t.Error("the runtime finds a plugin in the wrong folder")
	}
	if trusting, checking := cni.Inspect(t.Context(), n.config), cni.Inspect(t.Context(), checked); trusting.BinaryErr != nil || checking.BinaryErr == nil {
		t.Errorf("with TrustBinDir: %v; without: %v", trusting.BinaryErr, checking.BinaryErr)
	}
}

func TestInspectTellsOfTheRuntimesLastCall(t *testing.T) {
	n := newNode(t, "1.0.0")
	n.start()
	cni.Inspect(t.Context(), n.config)
	before, began := cni.Inspect(t.Context(), n.config).LastCall, time.Now()
	n.must(n.add(pod("shop")))
	if after := cni.Inspect(t.Context(), n.config).LastCall; !before.IsZero() || after.Before(began) {
		t.Errorf("%v before an ADD at %v, and %v after", before, began, after)
	}
}
