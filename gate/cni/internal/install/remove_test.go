package install

import (
	"os"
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
	if err := Remove(Dirs{Conf: n.dirs.Conf, Bin: t.TempDir()}, noLog); err == nil || !strings.Contains(err.Error(), "its binary is not in") {
		t.Errorf("in the wrong folder: %v", err)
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
