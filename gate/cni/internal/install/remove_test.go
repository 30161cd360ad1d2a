package install

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func TestTheBinaryStaysIfRemoveIsGivenAnotherFolder(t *testing.T) {
	for name, prepare := range map[string]func(other *node){
		"an empty one":      func(other *node) { other.must(os.Remove(other.path(primaryName))) },
		"another runtime's": func(*node) {},
		"one that had ours": func(other *node) { other.ensure() },
	} {
		n, other := newNode(t), newNode(t)
		other.dirs.Bin = n.dirs.Bin
		other.restart()
		prepare(other)
		n.ensure()
		if err := Remove(other.dirs, noLog); err == nil || !strings.Contains(err.Error(), "was not installed for") || !n.dirs.hasBinary() {
			t.Errorf("%s: the error is %v, and hasBinary %v", name, err, n.dirs.hasBinary())
		}

		// In the right folder it works even though the primary has taken every entry out.
		n.write(primaryName, primaryText)
		n.must(os.Remove(n.path(dropIn)))
		if err := Remove(n.dirs, noLog); err != nil || n.dirs.HasGate() {
			t.Errorf("%s: the error is %v, and HasGate %v", name, err, n.dirs.HasGate())
		}
	}
}

func TestRemoveCanFinishAfterItWasGivenAnotherBinFolder(t *testing.T) {
	n := newNode(t)
	n.ensure()
	empty, anothers := t.TempDir(), t.TempDir()
	n.must(os.WriteFile(filepath.Join(anothers, receiptName), []byte("another word"), 0o600))
	for call, wrong := range []string{empty, empty, anothers} {
		err := Remove(Dirs{Conf: n.dirs.Conf, Bin: wrong}, noLog)
		if err == nil || !strings.Contains(err.Error(), "its binary is not in") || readReceipt(n.dirs.Conf) == "" {
			t.Errorf("call %d, in a wrong folder: the error is %v, and the receipt %q", call, err, readReceipt(n.dirs.Conf))
		}
	}
	if err := Remove(n.dirs, noLog); err != nil || n.dirs.HasGate() {
		t.Errorf("in the right one the error is %v, and HasGate %v", err, n.dirs.HasGate())
	}
}

// A pipe and a loop of links cannot be read by root either.
func TestAnUnreadableFileMattersOnlyIfItMayHideTheGate(t *testing.T) {
	n := newNode(t)
	n.must(os.Symlink("tls", n.path("tls")))
	n.ensure()
	n.must(Remove(n.dirs, noLog))

	n.must(syscall.Mkfifo(n.path("99-other.conflist"), 0o600))
	n.must(Remove(n.dirs, noLog))

	n.ensure()
	if err := Remove(n.dirs, noLog); err == nil || !n.dirs.hasBinary() {
		t.Errorf("on a node with a gate the error is %v, and hasBinary %v", err, n.dirs.hasBinary())
	}
}

func TestRemoveTellsHowToFinishOnceTheBinFolderIsEmptied(t *testing.T) {
	n := newNode(t)
	n.ensure()
	n.must(os.Remove(n.dirs.binary()))
	n.must(os.Remove(filepath.Join(n.dirs.Bin, receiptName)))
	if err := Remove(n.dirs, noLog); err == nil || !strings.Contains(err.Error(), n.path(receiptName)) {
		t.Fatalf("the error is %v", err)
	}
	n.must(os.Remove(n.path(receiptName)))
	n.must(Remove(n.dirs, noLog))
}
