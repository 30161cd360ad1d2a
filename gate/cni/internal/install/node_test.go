package install

import (
	"context"
	"encoding/json"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/containernetworking/cni/libcni"

	"github.com/podenroll/podenroll/clock"
	"github.com/podenroll/podenroll/gate/cni/internal/wire"
)

const (
	primaryName = "10-pods.conflist"
	primaryText = `{
	"cniVersion": "1.0.0", "name": "pods",
	"plugins": [
		{"type": "bridge", "big": 12345678901234567890, "note": "<a> \u00e9 ], {"},
		{ "type": "portmap" }
	],
	"disableCheck": false
}
`
	singleText = `{"cniVersion": "0.3.1", "name": "pods", "type": "bridge", "mtu": 1400}`
	dropIn     = "pods/" + dropInName
	program    = "the plugin's program"

	// The chains that a runtime may find.
	ungated    = "bridge portmap"
	gated      = "bridge portmap podenroll-cni"
	gatedTwice = gated + " podenroll-cni"
)

// runtime is a kind of container runtime.
type runtime bool

const oldRuntime, newRuntime runtime = false, true // whether it loads drop-ins

// libcniRuntime is the kind that the linked libcni makes: go.mod has one that loads
// no drop-ins, and go.newest.mod one that does.
var libcniRuntime = runtime(reflect.ValueOf(libcni.NetworkConfigList{}).FieldByName("LoadOnlyInlinedPlugins").IsValid())

// node is a pair of CNI folders, with an Installer.
type node struct {
	*testing.T
	dirs      Dirs
	installer *Installer
}

func newNode(t *testing.T) *node {
	n := &node{T: t, dirs: Dirs{Conf: t.TempDir(), Bin: filepath.Join(t.TempDir(), "cni", "bin"), TrustBin: true}}
	n.restart()
	n.write(primaryName, primaryText)
	return n
}

// restart replaces the Installer, as a new daemon does.
func (n *node) restart() {
	n.installer = New(n.dirs, []byte(program), wire.Entry{Type: wire.PluginType, Socket: "/gate.sock", Exempt: []string{}})
}

func (n *node) must(err error) {
	n.Helper()
	if err != nil {
		n.Fatal(err)
	}
}

func (n *node) path(name string) string { return filepath.Join(n.dirs.Conf, name) }

func (n *node) write(name, text string) {
	n.Helper()
	n.must(os.MkdirAll(filepath.Dir(n.path(name)), 0o755))
	n.must(os.WriteFile(n.path(name), []byte(text), 0o644))
}

func (n *node) read(name string) string {
	n.Helper()
	text, err := os.ReadFile(n.path(name))
	n.must(err)
	return string(text)
}

// ensure makes a pass, and requires that a second has nothing to do.
func (n *node) ensure() (changed bool) {
	n.Helper()
	changed, err := n.installer.Ensure()
	n.must(err)
	if again, err := n.installer.Ensure(); again || err != nil {
		n.Fatalf("a second pass: changed is %v, and the error %v", again, err)
	}
	return changed
}

func (n *node) wantProblem(text string) {
	n.Helper()
	if _, err := n.installer.Ensure(); err == nil || !strings.Contains(err.Error(), text) {
		n.Fatalf("the error is %v, want %q", err, text)
	}
}

// files returns all that is in the folder of configurations.
func (n *node) files() map[string]string {
	all := map[string]string{}
	n.must(fs.WalkDir(os.DirFS(n.dirs.Conf), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			all[name] = n.read(name)
		} else if name != "." {
			all[name] = "a folder"
		}
		return err
	}))
	return all
}

// chain returns the types of the plugins that a runtime would run, or "broken".
// libcni decides, except on the drop-ins of a kind of runtime that it is not.
func (n *node) chain(r runtime) string {
	files, err := libcni.ConfFiles(n.dirs.Conf, []string{".conf", ".conflist", ".json"})
	if err != nil || len(files) == 0 {
		return "broken"
	}
	first := slices.Min(files)
	if !isList(first) {
		return typesInFiles(first)
	}
	text, _ := os.ReadFile(first)
	list, err := libcni.ConfListFromBytes(text)
	if r == libcniRuntime {
		list, err = libcni.ConfListFromFile(first)
	}
	if err != nil {
		return "broken"
	}
	var types []string
	for _, plugin := range list.Plugins {
		types = append(types, plugin.Network.Type)
	}
	var header struct{ LoadOnlyInlinedPlugins bool }
	if r == newRuntime && r != libcniRuntime && json.Unmarshal(text, &header) == nil && !header.LoadOnlyInlinedPlugins {
		dropIns, _ := filepath.Glob(n.path(list.Name + "/*.conf"))
		types = append(types, typesInFiles(dropIns...))
	}
	if chain := strings.TrimSpace(strings.Join(types, " ")); !strings.Contains(chain, "broken") {
		return chain
	}
	return "broken"
}

func typesInFiles(paths ...string) string {
	var types []string
	for _, path := range paths {
		var plugin struct{ Type string }
		if text, _ := os.ReadFile(path); json.Unmarshal(text, &plugin) != nil {
			return "broken"
		}
		types = append(types, plugin.Type)
	}
	return strings.Join(types, " ")
}

func (n *node) wantChain(r runtime, want string) {
	n.Helper()
	if got := n.chain(r); got != want {
		n.Fatalf("a runtime that loads drop-ins=%v finds %q, want %q, in %q", r, got, want, n.files())
	}
}

var noLog = slog.New(slog.DiscardHandler)

func syncedDaemon(clk clock.Clock) Daemon {
	return Daemon{Clock: clk, Logger: noLog, Synced: func() bool { return true }, InPlace: func() {}}
}

// keep runs Keep until stop is called, and returns once the plugin is in place.
func (n *node) keep(clk clock.Clock) (stop func()) {
	ctx, cancel := context.WithCancel(n.Context())
	done := make(chan struct{})
	go func() {
		defer close(done)
		n.installer.Keep(ctx, syncedDaemon(clk))
	}()
	stop = func() { cancel(); <-done }
	n.Cleanup(stop)
	n.eventually("the plugin is in place", func() bool { return n.chain(oldRuntime) == gated })
	return stop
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
