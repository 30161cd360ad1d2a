package discover

import (
	"context"

	"github.com/podenroll/podenroll/backend"
)

// Proof is what ties a candidate to the pod.
type Proof uint8

const (
	// ByResolver is the word of a resolver that the daemon has brought.
	ByResolver Proof = iota
	// ByMemory means that the sandbox was once at this path, which may have been
	// reused since.
	ByMemory
	// ByPath means that the caller gave the path with the pod.
	ByPath
	// ByProcess means that a process in the pod's cgroup is in the namespace.
	ByProcess
	// ByIP means no more than that the namespace holds one of the pod's IPs.
	ByIP
	// ByCookie means that the namespace had the cookie that was asked for.
	ByCookie
)

// Candidate is a file that may refer to the pod's network namespace.
type Candidate struct {
	Path  string
	Proof Proof
	// SameIP has, with ByIP, all namespaces that were seen to hold one of the pod's
	// IPs, this one among them.
	SameIP []backend.Sandbox
}

// Query says what is looked for.
type Query struct {
	Pod backend.Pod
	// Cookie is that of the very sandbox that is wanted, or zero.
	Cookie uint64
}

// Resolver is kernel.Resolver, whose comment has the contract.
type Resolver interface {
	Candidates(ctx context.Context, pod backend.Pod, fresh bool) ([]string, error)
}

// Source is a resolver of this package. Some are also a [ProcessView] or a
// [Diagnoser].
type Source interface {
	Resolver
	// Proof returns what ties its candidates to a pod that is looked for.
	Proof() Proof
}

// ProcessView is a source that knows in which namespaces the pods' processes are.
// It goes by inode numbers, which a stat gives without entering a namespace.
type ProcessView interface {
	// Root returns where its proc file system is mounted.
	Root() string
	// Rescan brings it up to date.
	Rescan(ctx context.Context) error
	// HomeOfAnother reports whether, by the last scan, a namespace is where another
	// pod than uid lives.
	HomeOfAnother(uid string, inode, hostInode uint64) bool
	// Residents reports whether, by the last scan, a namespace has a process of the pod
	// uid, and whether it has one of any other pod.
	Residents(uid string, inode uint64) (own, foreign bool)
	// NamespacesOf returns a file for each namespace in which, by the last scan, the pod
	// has a process.
	NamespacesOf(uid string) []string
}

// Diagnoser is a source that can tell whether it works on this node.
type Diagnoser interface {
	Diagnose(ctx context.Context) Diagnosis
}

// Diagnosis has the fields of a kernel.Check.
type Diagnosis struct {
	Name, Found, Advice string
	Health              Health
}

// Health is how well a source works.
type Health uint8

// A source that is Limited finds only some sandboxes, or none, without an error.
const (
	Working Health = iota
	Limited
	Broken
)
