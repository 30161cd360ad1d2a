package backend

import "net/netip"

// World is the node around a [Backend], for tests: it plays the container
// runtime, the passing of daemons, and third parties, and it tells the truth
// without asking the Backend. The conformance suite, scenario replay and the
// properties all run on one.
//
// A new World has no sandbox and no daemon. Its methods are called one at a
// time. Each returns only when the kernel has finished with the change.
type World interface {
	// Start returns the Backend of a new daemon that remembers nothing; any
	// earlier daemon has crashed. The same program name means the same loaded
	// XDP and TC programs as before, and a new name means new ones. The control
	// map is always the same.
	Start(program string) (Backend, error)
	// Crash ends the daemon as SIGKILL would: its descriptors close, and
	// nothing is cleaned up. Without a daemon it does nothing.
	Crash() error
	// Reboot crashes the daemon, destroys every sandbox and forgets all kernel
	// state: programs, pins and map entries.
	Reboot() error

	// CreateSandbox gives the pod a new network namespace, and destroys the one
	// it had. The interfaces are named eth0, eth1 and so on, are up, and have
	// peers on the host; eth0 holds the IPs, or loopback does if there is no
	// interface. The returned path is the same for every sandbox of one UID. It
	// is empty in a World whose Backend finds sandboxes without one.
	CreateSandbox(uid string, ips []netip.Addr, interfaces int) (path string, err error)
	// DestroySandbox destroys the pod's namespace, if it has one.
	DestroySandbox(uid string) error
	// AddInterface gives the pod's sandbox its next interface.
	AddInterface(uid string) error

	// Tamper removes a part from the pod's sandbox as a third party would: it
	// deletes the map entry, or detaches our program from every interface and
	// leaves the pins. What is not there is no error.
	Tamper(uid string, part Part) error
	// SetForeign attaches or detaches someone else's program, which hands every
	// packet on, on each interface of the pod's sandbox. On [XDP] it first
	// detaches ours, as Tamper does. On [TC] it goes ahead of ours. An interface
	// that is already as asked stays as it is.
	SetForeign(uid string, part Part, attached bool) error

	// Truth tells what the kernel holds for the pod. It is called after every
	// call of the Backend, so it should be cheap.
	Truth(uid string) (Truth, error)
	// Probe sends packets through each interface of the pod's sandbox, and
	// reports whether the last started daemon's XDP and TC programs saw them.
	Probe(uid string) (bool, error)

	// Close removes everything that the World made.
	Close() error
}

// RuntimeWorld is a [World] that is as untidy as a container runtime: a pod's
// old sandbox can outlive the start of its next, and addresses go from pod to
// pod. The fake and the real kernel's World are such. In any other World, scenarios
// and histories do without those events.
type RuntimeWorld interface {
	World

	// StartProcess starts a process of the pod in its sandbox, which shows whose
	// that is, whatever IPs it holds. The process ends with the sandbox.
	StartProcess(uid string) error

	// SetAside lets the pod's sandbox linger with all that it has, and returns its
	// cookie, or zero if the pod has none. For the methods of World the pod then has
	// no sandbox, and the next one gets another path. What is set aside counts for
	// [Truth.Clean], and once it is destroyed for [Truth.Stale].
	SetAside(uid string) (cookie uint64, err error)
	// TruthAside describes a sandbox that was set aside, in the fields up to Clean.
	TruthAside(uid string, cookie uint64) (Truth, error)
	// DestroyAside destroys a sandbox that was set aside, if it still exists.
	DestroyAside(uid string, cookie uint64) error
}

// Truth is what the kernel holds for one pod.
type Truth struct {
	// Running tells that the pod has a sandbox. The fields up to Clean are about
	// that sandbox.
	Running bool
	// Interfaces counts its eligible interfaces.
	Interfaces int
	// Control tells that its control state is set.
	Control bool
	// ControlOpaque tells that the Backend cannot read control state back, so it
	// sets it once per start and cannot notice tampering.
	ControlOpaque bool
	// XDP and TC describe its hooks.
	XDP, TC HookTruth
	// Clean tells that nothing of ours is left for the UID from any sandbox: no
	// attachment, pin, map entry or marker.
	Clean bool
	// Stale tells that something of ours is left from a sandbox that is gone.
	Stale bool
}

// HookTruth describes one kind of hook over a sandbox's interfaces.
type HookTruth struct {
	// Unused tells that the daemon has no program for this part.
	Unused bool
	// Covered counts the interfaces that run a program of ours, of any age.
	Covered int
	// Current counts the interfaces that run the last started daemon's program,
	// once, and no other of ours.
	Current int
	// Foreign counts the interfaces that run the foreign program.
	Foreign int
	// Program is the name given to Start for the program of ours that every
	// interface runs. It is empty if they do not all run the same one.
	Program string
}
