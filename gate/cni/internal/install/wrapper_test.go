package install

import (
	"encoding/json"
	"os"
	"strings"
	"testing"
)

const singleName, wrapperName = "05-single.conf", "05-single" + wrapperSuffix

// newSharedWrapper returns a node whose wrapper another installer has reformatted, and
// given a plugin and a field.
func newSharedWrapper(t *testing.T) *node {
	n := newNode(t)
	n.write(singleName, singleText)
	n.ensure()
	var list map[string]any
	n.must(json.Unmarshal([]byte(n.read(wrapperName)), &list))
	list["plugins"] = append(list["plugins"].([]any), map[string]any{"type": "mesh", "name": "mesh"})
	list["disableCheck"] = true
	theirs, err := json.Marshal(list)
	n.must(err)
	n.write(wrapperName, string(theirs))
	return n
}

func TestAnotherProductsPluginStaysInTheWrapper(t *testing.T) {
	n := newSharedWrapper(t)
	if n.ensure() {
		t.Errorf("their file was rewritten:\n%s", n.read(wrapperName))
	}
	n.write(singleName, strings.NewReplacer("bridge", "ptp", "pods", "renamed").Replace(singleText))
	n.ensure()
	n.wantChain(oldRuntime, "ptp mesh podenroll-cni")

	n.must(Remove(n.dirs, noLog))
	n.wantChain(oldRuntime, "ptp mesh")
	n.restart()
	n.ensure()
	n.wantChain(oldRuntime, "ptp mesh podenroll-cni")
	if text := n.read(wrapperName); !strings.Contains(text, "disableCheck") {
		t.Errorf("their field is lost:\n%s", text)
	}
}

func TestASharedWrapperThatMustGoIsSaved(t *testing.T) {
	for name, event := range map[string]func(*node){
		"the primary has gone": func(n *node) { n.must(os.Remove(n.path(singleName))) },
		"an old version":       func(n *node) { n.write(singleName, strings.Replace(singleText, "0.3.1", "0.2.0", 1)) },
		"it is broken":         func(n *node) { n.write(wrapperName, n.read(wrapperName)+"}") },
	} {
		n := newSharedWrapper(t)
		n.write(wrapperName+".saved-1", "earlier")
		event(n)
		theirs := n.read(wrapperName)
		_, _ = n.installer.Ensure() // an old version is an error
		if files := n.files(); files[wrapperName+".saved-2"] != theirs || files[wrapperName+".saved-1"] != "earlier" || files[wrapperName] == theirs {
			t.Errorf("%s: %q", name, files)
		}
	}
}
