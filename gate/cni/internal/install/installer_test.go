package install

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/podenroll/podenroll/clock"
)

func TestTheInlineEntryStaysUntilTheRuntimeHasCalledTheDropIn(t *testing.T) {
	n := newNode(t)
	n.wantChain(oldRuntime, ungated)
	n.ensure()
	n.wantChain(oldRuntime, gated)
	n.wantChain(newRuntime, gatedTwice)

	n.installer.SawDropIn("another-network")
	if n.ensure() {
		t.Error("another network's drop-in counted as proof")
	}
	n.installer.SawDropIn("pods")
	n.ensure()
	n.wantChain(newRuntime, gated)
	if got := n.read(primaryName); got != primaryText {
		t.Errorf("the primary's file is not its own again:\n%s", got)
	}

	n.restart() // and the runtime may have been replaced by an older one
	n.ensure()
	n.wantChain(oldRuntime, gated)
}

func TestThePrimaryRewritesItsListAtAReboot(t *testing.T) {
	n := newNode(t)
	n.ensure()
	n.write(primaryName, primaryText)
	n.wantChain(newRuntime, gated)   // before any daemon runs
	n.wantChain(oldRuntime, ungated) // the window that remains
	n.restart()
	n.ensure()
	n.wantChain(oldRuntime, gated)
}

func TestThePluginOutlastsTheDaemon(t *testing.T) {
	n := newNode(t)
	n.wantChain(oldRuntime, ungated)
	n.keep(clock.Real())()
	n.wantChain(oldRuntime, gated)
	n.wantChain(newRuntime, gatedTwice)
	_, err := CheckBinary(n.dirs)
	n.must(err)
}

func TestFilesThatAPowerCutLeftEmptyAreWrittenAgain(t *testing.T) {
	n := newNode(t)
	n.ensure()
	n.write(dropIn, "")
	n.must(os.Truncate(n.dirs.binary(), 0))
	n.write(tempName, "half a file")
	n.wantChain(newRuntime, "broken")
	if _, err := CheckBinary(n.dirs); err == nil {
		t.Fatal("an empty binary passes")
	}
	n.ensure()
	n.wantChain(newRuntime, gatedTwice)
	if binary, err := os.ReadFile(n.dirs.binary()); string(binary) != program || n.files()[tempName] != "" {
		t.Errorf("the binary is %q, with error %v, and the files are %q", binary, err, n.files())
	}
}

func TestAFileIsSyncedBeforeItShowsAndItsFolderAfter(t *testing.T) {
	n := newNode(t)
	n.must(n.installer.disk.ensureReceipts(n.dirs))
	var syncs []string
	n.installer.disk.sync = func(f *os.File) error {
		name, err := filepath.Rel(n.dirs.Conf, f.Name())
		if !strings.HasPrefix(name, "..") {
			_, binaryErr := CheckBinary(n.dirs)
			n.must(binaryErr) // no entry without the binary
			syncs = append(syncs, name+": "+n.chain(newRuntime))
		}
		return err
	}
	n.ensure()
	want := []string{
		".: " + ungated, // for the new subfolder
		"pods/" + tempName + ": " + ungated, "pods: " + gated,
		tempName + ": " + gated, ".: " + gatedTwice,
	}
	if diff := cmp.Diff(want, syncs); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestAFailedWriteLeavesTheOldFiles(t *testing.T) {
	for failAt := 1; ; failAt++ {
		n, calls := newNode(t), 0
		n.installer.disk.sync = func(*os.File) error {
			if calls++; calls == failAt {
				return syscall.ENOSPC
			}
			return nil
		}
		_, err := n.installer.Ensure()
		if calls < failAt {
			if failAt < 8 {
				t.Errorf("only %d syncs", calls)
			}
			return
		}
		_, binaryErr := CheckBinary(n.dirs)
		chain := n.chain(newRuntime)
		if !errors.Is(err, syscall.ENOSPC) || chain == "broken" || chain != ungated && binaryErr != nil {
			t.Errorf("sync %d: the error is %v, the chain %q, and the binary's error %v", failAt, err, chain, binaryErr)
		}
		n.ensure()
		n.wantChain(newRuntime, gatedTwice)
	}
}

func TestARewriteDuringOurEditIsNotLost(t *testing.T) {
	n := newNode(t)
	n.must(n.installer.disk.ensureReceipts(n.dirs))
	rewritten := strings.Replace(primaryText, "portmap", "tuning", 1)
	n.installer.disk.sync = func(f *os.File) error {
		if f.Name() == n.path(tempName) {
			n.write(primaryName, rewritten)
		}
		return nil
	}
	n.wantProblem("was rewritten meanwhile")
	n.restart()
	n.ensure()
	n.wantChain(oldRuntime, "bridge tuning podenroll-cni")
}

func TestTwoInstallersDoNotFight(t *testing.T) {
	n := newNode(t)
	n.ensure()
	// Another product's installer reformats the file, and puts its plugin last.
	var list map[string]json.RawMessage
	var plugins []json.RawMessage
	n.must(json.Unmarshal([]byte(n.read(primaryName)), &list))
	n.must(json.Unmarshal(list["plugins"], &plugins))
	list["plugins"], _ = json.Marshal(append(plugins, []byte(`{"type":"mesh"}`)))
	theirs, _ := json.MarshalIndent(list, "", "      ")
	n.write(primaryName, string(theirs))
	if n.ensure() {
		t.Errorf("their file was rewritten:\n%s", n.read(primaryName))
	}
	n.write(primaryName, strings.Replace(string(theirs), "/gate.sock", "/old.sock", 1))
	if !n.ensure() || strings.Contains(n.read(primaryName), "/old.sock") {
		t.Errorf("an entry with other settings was kept:\n%s", n.read(primaryName))
	}

	// A second one of ours does not get to write.
	lock, err := Lock(n.dirs.Conf)
	n.must(err)
	if _, err := Lock(n.dirs.Conf); !errors.Is(err, ErrLocked) {
		t.Errorf("a second lock: %v", err)
	}
	n.must(lock.Close())
	lock, err = Lock(n.dirs.Conf)
	n.must(err)
	n.must(lock.Close())
}

func TestDuplicateAndMisplacedEntriesBecomeOne(t *testing.T) {
	const ours = `{"type":"podenroll-cni","socket":"/gate.sock","waitMillis":0}`
	for _, plugins := range []string{`B,P,O,O`, `B,O,P,O`, `O,B,P`, `O, O ,B,O,P`} {
		n := newNode(t)
		n.write(primaryName, `{"cniVersion":"0.4.0","name":"pods","plugins":[`+
			strings.NewReplacer("B", `{"type":"bridge"}`, "P", `{"type":"portmap"}`, "O", ours).Replace(plugins)+`]}`)
		if before := n.chain(oldRuntime); before == gated || before == "broken" {
			t.Fatalf("%s: the chain is %q to begin with", plugins, before)
		}
		n.ensure()
		n.wantChain(oldRuntime, gated)
	}
}

func TestASinglePluginGetsAWrapper(t *testing.T) {
	for _, name := range []string{"10-pods.conf", "00-multus.conf", "10-pods.json"} {
		n := newNode(t)
		n.write("20-later.conflist", primaryText)
		n.must(os.Remove(n.path(primaryName)))
		n.write(name, singleText)
		n.wantChain(oldRuntime, "bridge")
		n.ensure()
		if n.read(name) != singleText {
			t.Errorf("%s was changed", name)
		}

		// A reboot: the primary truncates its file, and then fills it.
		n.write(name, "")
		n.wantProblem("it is empty")
		n.write(name, strings.Replace(singleText, "bridge", "ptp", 1))
		n.wantChain(oldRuntime, "bridge podenroll-cni")
		n.ensure()
		n.wantChain(oldRuntime, "ptp podenroll-cni")
		n.wantChain(newRuntime, "ptp podenroll-cni")

		// The wrapper must not keep a removed network alive.
		n.must(os.Remove(n.path(name)))
		n.ensure()
		n.wantChain(oldRuntime, gated)
	}
}

func TestANewFirstConfigurationGetsThePlugin(t *testing.T) {
	n := newNode(t)
	n.ensure()
	n.installer.SawDropIn("pods")
	n.write("05-other.conflist", strings.Replace(primaryText, `"pods"`, `"other"`, 1))
	n.wantChain(newRuntime, ungated)
	n.ensure()
	n.wantChain(oldRuntime, gated)
}

func TestAListThatForbidsDropInsKeepsItsInlineEntry(t *testing.T) {
	for value, forbids := range map[string]bool{`true`: true, `"True"`: true, `false`: false} {
		n := newNode(t)
		n.write(primaryName, strings.Replace(primaryText, `"disableCheck": false`, `"loadOnlyInlinedPlugins": `+value, 1))
		n.installer.SawDropIn("pods")
		n.ensure()
		if _, hasDropIn := n.files()[dropIn]; hasDropIn == forbids || (n.chain(oldRuntime) == gated) != forbids {
			t.Errorf("%s: %q", value, n.files())
		}
	}
}

func TestAListOfOnlyDropInsGetsNoInlineEntry(t *testing.T) {
	const bare = `{"cniVersions": ["1.0.0", "1.1.0"], "name": "pods"}`
	n := newNode(t)
	n.write(primaryName, bare)
	n.ensure()
	if chain, err := ReadChain(n.dirs); err != nil || chain.DropIn == nil || n.read(primaryName) != bare {
		t.Errorf("%v: %q", err, n.files())
	}
}

func TestALinkedListKeepsItsLinkAndMode(t *testing.T) {
	n := newNode(t)
	target := filepath.Join(t.TempDir(), "real")
	n.must(os.WriteFile(target, []byte(primaryText), 0o600))
	n.must(errors.Join(os.Remove(n.path(primaryName)), os.Symlink(target, n.path(primaryName))))
	n.ensure()
	n.wantChain(oldRuntime, gated)
	info, err := os.Stat(target)
	n.must(err)
	if _, err := os.Readlink(n.path(primaryName)); err != nil || info.Mode() != 0o600 {
		t.Errorf("the link: %v; the mode is %v", err, info.Mode())
	}
}

func TestWhatCannotBeChainedIsNamedAndLeftAlone(t *testing.T) {
	for text, want := range map[string]string{
		``:                     "it is empty",
		primaryText[:60]:       "unexpected end",
		"\ufeff" + primaryText: "invalid character",
		`[]`:                   "cannot unmarshal array",
		`null`:                 `"" is not a network's name`,
		strings.Replace(primaryText, `"pods"`, `"../up"`, 1):                           `"../up" is not a network's name`,
		strings.Replace(primaryText, "1.0.0", "0.2.0", 1):                              `has the cniVersion "0.2.0"`,
		`{"cniVersion": "1.0.0", "name": "a", "plugins": {}}`:                          "is not a list",
		`{"cniVersion": "1.0.0", "name": "a", "plugins": [7]}`:                         `has no "type"`,
		`{"cniVersion":"1.0.0","name":"a","plugins":[],"loadOnlyInlinedPlugins":true}`: "no plugin for ours to follow",
	} {
		n := newNode(t)
		n.dirs.TrustBin = false
		n.restart()
		n.write(primaryName, text)
		n.wantProblem(want)
		if diff := cmp.Diff(map[string]string{primaryName: text}, n.files()); diff != "" {
			t.Errorf("(-want +got):\n%s", diff)
		}
	}

	n := newNode(t)
	n.must(os.Remove(n.path(primaryName)))
	n.wantProblem("has no CNI configuration yet")
	n.must(syscall.Mkfifo(n.path("05-pipe.conflist"), 0o600))
	n.write(primaryName, primaryText)
	n.wantProblem("is not a regular file")
	n.must(os.Remove(n.path("05-pipe.conflist")))
	n.wantChain(oldRuntime, gated) // for a runtime that skips what is broken
}

func TestRemoveGivesEveryByteBack(t *testing.T) {
	n := newNode(t)
	n.write("05-single.conf", singleText)
	n.write("07-windows.conflist", strings.NewReplacer("\n", "\r\n", `"pods"`, `"windows"`).Replace(primaryText))
	n.write("pods/10-theirs.conf", `{"type": "theirs"}`)
	n.write("99-broken.conflist", "{")
	before := n.files()

	// Each has been the primary at some time.
	n.ensure()
	wrapper := n.read("05-single" + wrapperSuffix)
	for _, name := range []string{"05-single.conf", "07-windows.conflist"} {
		n.must(os.Rename(n.path(name), n.path(name+".off")))
		n.ensure()
	}
	for _, name := range []string{"05-single.conf", "07-windows.conflist"} {
		n.must(os.Rename(n.path(name+".off"), n.path(name)))
	}
	n.write("05-single"+wrapperSuffix, wrapper)
	n.write(tempName, "half a file")
	var withPlugin []string
	for name, text := range n.files() {
		if strings.Contains(text, "podenroll-cni") {
			withPlugin = append(withPlugin, name)
		}
	}
	if slices.Sort(withPlugin); len(withPlugin) != 5 {
		t.Fatalf("the plugin is in %q, want a wrapper, two lists and two drop-ins", withPlugin)
	}

	for range 2 {
		n.must(Remove(n.dirs, noLog))
		if diff := cmp.Diff(before, n.files()); diff != "" {
			t.Errorf("(-want +got):\n%s", diff)
		}
		if left, err := os.ReadDir(n.dirs.Bin); err != nil || len(left) > 0 {
			t.Errorf("%v: %v is left", err, left)
		}
	}
}

func TestRemoveKeepsTheBinaryWhileAnEntryIsLeft(t *testing.T) {
	n := newNode(t)
	n.ensure()
	n.write(primaryName, n.read(primaryName)+"}")
	err := Remove(n.dirs, noLog)
	if _, binaryErr := CheckBinary(n.dirs); err == nil || !strings.Contains(err.Error(), primaryName) || binaryErr != nil {
		t.Errorf("the error is %v, and the binary's %v", err, binaryErr)
	}
}

func TestThePluginLeavesANetworkWhoseVersionItDoesNotSpeak(t *testing.T) {
	for name, text := range map[string]string{primaryName: primaryText, "05-single.conf": singleText} {
		downgrade := strings.NewReplacer("1.0.0", "0.2.0", "0.3.1", "0.2.0").Replace
		n := newNode(t)
		n.write(name, text)
		n.ensure()
		n.write(name, downgrade(n.read(name)))
		n.wantProblem(`has the cniVersion "0.2.0"`)
		if got := n.read(name); got != downgrade(text) || strings.Contains(n.chain(newRuntime), "podenroll") {
			t.Errorf("%s: the files are %q", name, n.files())
		}
	}
}
