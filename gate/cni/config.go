package cni

import (
	"cmp"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"time"

	"github.com/podenroll/podenroll/gate/cni/internal/install"
	"github.com/podenroll/podenroll/gate/cni/internal/wire"
)

// The defaults of [Config].
const (
	DefaultConfDir = "/etc/cni/net.d"
	DefaultBinDir  = "/opt/cni/bin"
	DefaultSocket  = wire.DefaultSocket
	// DefaultWait is short since containerd cannot reload its CNI configuration during
	// an ADD, and its Status waits behind that reload.
	DefaultWait = 5 * time.Second
)

const (
	// maxSocketPath is the longest path in a Unix socket's address on Linux.
	maxSocketPath = 107
	// maxWait leaves time for an answer within the kubelet's limit for a sandbox.
	maxWait = time.Minute
)

var namespaceName = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$`)

// Config configures the gate. The zero Config suits a daemon that has the host's
// folders mounted at their usual paths, and podenroll-cni beside its executable.
type Config struct {
	// ConfDir is the runtime's folder of CNI configurations. Empty means
	// [DefaultConfDir].
	ConfDir string
	// BinDir is its folder of CNI plugins. Empty means [DefaultBinDir].
	BinDir string
	// TrustBinDir installs even though BinDir lacks the network's first plugin, for a
	// runtime that searches several folders. If it does not search BinDir, every pod fails.
	TrustBinDir bool
	// Socket is where the daemon listens. The plugin runs on the host, so the path must
	// be absolute, and the same there. Empty means [DefaultSocket].
	Socket string
	// Plugin is the program to install. Empty means the podenroll-cni that lies beside
	// this process's executable.
	Plugin string

	// Exempt are the namespaces whose pods start without a question, even while the
	// daemon is away. Nil means kube-system, and an empty slice none.
	//
	// Every other pod is held while the daemon is away, wanted or not. So name the
	// namespace of each pod that the daemon needs in order to start: its own, unless it
	// has hostNetwork, and those of an in-cluster registry or admission webhook.
	Exempt []string
	// Wait is how long the plugin waits for a daemon that is away, up to a minute. Zero
	// means [DefaultWait].
	Wait time.Duration
	// FailOpen lets a pod start unenforced after that wait, or if the runtime does not
	// tell its UID. Otherwise it is held, and the kubelet tries again. A pod that the
	// daemon refuses is held in any case.
	FailOpen bool

	// Logger gets the installer's changes and problems. Nil means [slog.Default].
	Logger *slog.Logger
	// OnReady, if set, is called once, when the socket is served, the plugin has stayed
	// in the chain, and the keeper is synced (see [Run]). It must not block.
	OnReady func()
}

func (c Config) withDefaults() Config {
	c.ConfDir = cmp.Or(c.ConfDir, DefaultConfDir)
	c.BinDir = cmp.Or(c.BinDir, DefaultBinDir)
	c.Socket = cmp.Or(c.Socket, DefaultSocket)
	c.Wait = cmp.Or(c.Wait, DefaultWait)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	if c.Exempt == nil {
		c.Exempt = []string{"kube-system"}
	}
	if c.OnReady == nil {
		c.OnReady = func() {}
	}
	return c
}

// Validate returns an error that names the invalid field, if there is one. It looks
// at no file.
func (c Config) Validate() error {
	c = c.withDefaults()
	switch {
	case !filepath.IsAbs(c.Socket):
		return fmt.Errorf("cni: Config.Socket %q is not an absolute path", c.Socket)
	case len(c.Socket) > maxSocketPath:
		return fmt.Errorf("cni: Config.Socket has %d bytes, and a socket's path may have %d", len(c.Socket), maxSocketPath)
	case c.Wait < 0 || c.Wait > maxWait:
		return fmt.Errorf("cni: Config.Wait must be between 0 and %v, not %v", maxWait, c.Wait)
	}
	for _, namespace := range c.Exempt {
		if !namespaceName.MatchString(namespace) {
			return fmt.Errorf("cni: Config.Exempt has %q, which is not a namespace's name", namespace)
		}
	}
	return nil
}

func (c Config) dirs() install.Dirs {
	return install.Dirs{Conf: c.ConfDir, Bin: c.BinDir, TrustBin: c.TrustBinDir}
}

func (c Config) entry() wire.Entry {
	return wire.Entry{
		Type: wire.PluginType, Socket: c.Socket, Exempt: c.Exempt, WaitMillis: c.Wait.Milliseconds(), FailOpen: c.FailOpen,
		Capabilities: map[string]bool{wire.AnnotationsCapability: true},
	}
}

func (c Config) readPlugin() ([]byte, error) {
	path := c.Plugin
	if path == "" {
		self, err := os.Executable()
		if err != nil {
			return nil, err
		}
		path = filepath.Join(filepath.Dir(self), wire.PluginType)
	}
	program, err := os.ReadFile(path)
	if err == nil && len(program) == 0 {
		err = fmt.Errorf("%q is empty", path)
	}
	return program, err
}
