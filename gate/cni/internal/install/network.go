package install

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/podenroll/podenroll/gate/cni/internal/wire"
)

const (
	// dropInName sorts last, since drop-ins run in the order of their names.
	dropInName = "zz-podenroll.conf"
	// wrapperSuffix replaces the extension of a single plugin's file. A dash sorts
	// before a dot, so the runtime picks the wrapper.
	wrapperSuffix = "-podenroll.conflist"
)

// validName is the specification's rule, which also keeps a name within its folder.
var validName = regexp.MustCompile(`^[a-zA-Z0-9][a-zA-Z0-9_.-]*$`)

// network is one configuration file in the runtime's folder.
type network struct {
	path string
	text []byte
	// list has no plugins unless isList.
	list   list
	header struct {
		Name        string          `json:"name"`
		Type        string          `json:"type"`
		CNIVersion  string          `json:"cniVersion"`
		CNIVersions []string        `json:"cniVersions"`
		OnlyInlined json.RawMessage `json:"loadOnlyInlinedPlugins"`
	}
}

// configFiles returns the files that a runtime considers, in its order.
func configFiles(confDir string) ([]string, error) {
	entries, err := os.ReadDir(confDir)
	var paths []string
	for _, entry := range entries {
		if !entry.IsDir() && slices.Contains([]string{".conflist", ".conf", ".json"}, filepath.Ext(entry.Name())) {
			paths = append(paths, filepath.Join(confDir, entry.Name()))
		}
	}
	return paths, err
}

func readNetwork(path string) (*network, error) {
	text, err := readFile(path)
	if err != nil {
		return nil, err
	}
	n := &network{path: path, text: text, list: list{text: text}}
	if err := n.parse(); err != nil {
		return nil, fmt.Errorf("%q is no CNI configuration: %w", path, err)
	}
	return n, nil
}

func (n *network) parse() error {
	if len(n.text) == 0 {
		return errors.New("it is empty")
	}
	if err := json.Unmarshal(n.text, &n.header); err != nil {
		return err
	}
	if !validName.MatchString(n.header.Name) {
		return fmt.Errorf("%q is not a network's name", n.header.Name)
	}
	if !isList(n.path) {
		if n.header.Type == "" {
			return errors.New(`it has no "type"`)
		}
		return nil
	}
	var err error
	n.list, err = parseList(n.text)
	return err
}

// checkVersion fails if the plugin would break every pod of the network. A runtime
// that knows cniVersions may use one of them, and an older one uses cniVersion.
func (n *network) checkVersion() error {
	speaks := func(version string) bool { return slices.Contains(wire.SpecVersions, version) }
	if speaks(n.header.CNIVersion) || n.header.CNIVersion == "" && slices.ContainsFunc(n.header.CNIVersions, speaks) {
		return nil
	}
	return fmt.Errorf("%q has the cniVersion %q, and the plugin needs one of %s", n.path, n.header.CNIVersion, strings.Join(wire.SpecVersions, ", "))
}

// allowsDropIns reads loadOnlyInlinedPlugins as libcni does, which takes a string too.
func (n *network) allowsDropIns() bool {
	return isList(n.path) && !strings.EqualFold(strings.Trim(string(n.header.OnlyInlined), `"`), "true")
}

func (n *network) dropInPath() string {
	return filepath.Join(filepath.Dir(n.path), n.header.Name, dropInName)
}

func isList(path string) bool    { return filepath.Ext(path) == ".conflist" }
func isWrapper(path string) bool { return strings.HasSuffix(path, wrapperSuffix) }

func wrapperPath(path string) string {
	return strings.TrimSuffix(path, filepath.Ext(path)) + wrapperSuffix
}
