package wire

const (
	// PluginType is the plugin's type in a CNI configuration, and so the name of its
	// file in the runtime's folder of plugins.
	PluginType = "podenroll-cni"
	// DefaultSocket is where the daemon listens unless it is told otherwise.
	DefaultSocket = "/run/podenroll/gate.sock"
	// AnnotationsCapability asks the runtime for the pod's annotations.
	AnnotationsCapability = "io.kubernetes.cri.pod-annotations"
)

// SpecVersions are the versions of the CNI specification that the plugin speaks.
// Earlier ones have no chains.
var SpecVersions = []string{"0.3.0", "0.3.1", "0.4.0", "1.0.0", "1.1.0"}

// Entry is the plugin's entry in a CNI configuration. It holds what the plugin must
// know while the daemon is away.
type Entry struct {
	Type   string `json:"type"`
	Socket string `json:"socket"`
	// Exempt are the namespaces whose pods pass without a question.
	Exempt []string `json:"exempt,omitempty"`
	// WaitMillis is how long the plugin waits for a daemon that is away.
	WaitMillis int64 `json:"waitMillis"`
	// FailOpen lets a pod pass after that wait.
	FailOpen bool `json:"failOpen,omitempty"`
	// DropIn is set in the entry that lies in a drop-in file.
	DropIn       bool            `json:"dropIn,omitempty"`
	Capabilities map[string]bool `json:"capabilities,omitempty"`
}
