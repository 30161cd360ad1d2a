package kernel

// Object names programs and a map in a compiled BPF object file, for a daemon
// that has no loader of its own. An empty name means none.
type Object struct {
	// Path is the file.
	Path string
	// These become the fields of [Config] that are so called.
	XDP, TC, ControlMap                     string
	Inbound, Outbound                       string
	TCPeerEgress, TCPodIngress, TCPodEgress string
}

// Load is [New] with programs and a control map that it loads from a file.
//
// Each Load makes new maps. A pod's old programs go on reading the old ones
// until they are swapped, and its entry is in the new control map before that,
// so no program ever misses it. A map that is declared with LIBBPF_PIN_BY_NAME is
// instead kept in the "maps" folder of [Config.PinPath] and shared by all loads.
//
// The XDP program is loaded as ebpf.AttachXDP, whichever version of package ebpf
// the daemon is built with, so that every build can update another's links.
//
// The programs that the object puts in a program array are loaded too, if a named
// program can reach the array. Each Load gets its own copy of such an array, even if it
// is declared with LIBBPF_PIN_BY_NAME, so it never redirects the old programs' tail calls.
//
// With [Config.Observe] it pins nothing, and reads the control map of the daemon that it watches.
// It can see that only if it is pinned by name, and otherwise leaves control state out.
func Load(object Object, cfg Config) (*Backend, error) { return loadObject(object, nil, cfg) }

// Uninstall calls detach with a Backend that holds no program, and so can only
// inspect and detach. If that succeeds and leaves no pod marked, Uninstall
// removes what [New] and [Load] made in the pin folder, and the folder if that
// empties it.
//
// Of the programs, ControlMap, SetControl and ClearControl, cfg needs none. It needs the Steps
// that pods may have, and if they may have those or named parts, detach must use the Backend
// as a [backend.Dataplane].
func Uninstall(cfg Config, detach func(*Backend) error) error { return uninstall(cfg, detach) }
