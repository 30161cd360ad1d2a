// Package cluster simulates Kubernetes around one node: the API server's pod
// objects, the watch on them, and each pod's sandboxes with their addresses. It is
// the truth that a daemon hears of late, and in part.
//
// It makes no call of a daemon or a kernel. Its user tells it what the kernel
// holds, with [Cluster.Observe], and fetches its events with [Cluster.DrainWatch].
package cluster

import (
	"fmt"
	"iter"
	"maps"
	"net/netip"
	"strconv"
	"strings"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm"
)

// Cluster has the pods of one node.
type Cluster struct {
	all    []*Pod          // by their numbers, less one
	byName map[string]*Pod // the newest of each name
	newest []*Pod          // the same, in the order in which the names were first used

	// These spare a long scenario the walk through all of its dead pods.
	present []*Pod
	unclean map[*Pod]bool

	version   uint64 // the last resource version
	changed   []*Pod // whose latest version the watch has yet to deliver
	addresses addresses
}

// Pod is a pod as it really is. Its fields are for reading: the methods of
// [Cluster] change them.
type Pod struct {
	// Name is "namespace/name". Several pods may have it, one after another.
	Name string
	UID  string
	// Number counts all pods, from 1.
	Number int
	// Predecessor and Successor had the name before and after it. They may be nil.
	Predecessor, Successor *Pod

	// Object is its API object, or the last that it had if it is Deleted.
	Object  fsm.Pod
	Deleted bool
	// Unlisted tells that it is a static pod that has yet to get a mirror. It counts
	// as Deleted, and runs all the same.
	Unlisted bool

	// Truth is about its current sandbox, and about all of them for Clean and Stale.
	Truth Truth
	// StepsLeft tells that some trace of a step is there, for any of its sandboxes.
	StepsLeft bool
	// Living has its sandboxes that exist, oldest first.
	Living []*Sandbox
	// Shown is the sandbox that Object names, or nil.
	Shown *Sandbox
	// SandboxesMade counts all that it ever had.
	SandboxesMade int
	// HasLingered tells that it has had two sandboxes at once.
	HasLingered bool
	// ChangedPath tells that its sandboxes have not all had the same path.
	ChangedPath bool

	previous  fsm.Pod    // Object before the last change of the annotation
	sandboxes []*Sandbox // the last few, oldest first
	slot      int        // in Cluster.newest
	changed   bool       // it is in Cluster.changed
	retired   bool       // it is not in Cluster.present
}

// New returns a cluster with no pods.
func New() *Cluster {
	return &Cluster{
		byName: map[string]*Pod{}, unclean: map[*Pod]bool{},
		addresses: addresses{holders: map[netip.Addr]int{}},
	}
}

// Spec is what a new pod's API object says.
type Spec struct {
	Intent    fsm.Intent
	Plan      string
	Details   *backend.Details
	Annotated bool
	Static    bool
	// Unlisted makes it static, and keeps the object back until [Cluster.ReplaceMirror].
	Unlisted bool
}

// uidPrefix is followed by the pod's number.
const uidPrefix = "00000000-0000-4000-8000-"

// Add makes a pod with a new UID and no sandbox. An earlier pod of that name must
// have been deleted. The watch tells of the new one after [Cluster.Publish].
func (c *Cluster) Add(name string, spec Spec) *Pod {
	number := len(c.all) + 1
	uid := fmt.Sprintf("%s%012d", uidPrefix, number)
	namespace, shortName, _ := strings.Cut(name, "/")
	pod := &Pod{
		Name: name, UID: uid, Number: number, Deleted: spec.Unlisted, Unlisted: spec.Unlisted, Truth: Truth{Truth: backend.Truth{Clean: true}},
		Object: fsm.Pod{UID: uid, Namespace: namespace, Name: shortName, Intent: spec.Intent, Plan: spec.Plan, Details: spec.Details, Annotated: spec.Annotated},
	}
	if spec.Static || spec.Unlisted {
		pod.Object.MirrorUID = c.nextMirrorUID()
	}
	if spec.Unlisted {
		c.version++ // nothing is published, and its first real mirror needs another UID
	}
	c.takeName(pod)
	c.all = append(c.all, pod)
	c.present = append(c.present, pod)
	return pod
}

func (c *Cluster) takeName(pod *Pod) {
	before := c.byName[pod.Name]
	c.byName[pod.Name] = pod
	if before == nil {
		pod.slot = len(c.newest)
		c.newest = append(c.newest, pod)
		return
	}
	before.Successor = pod
	pod.Predecessor = before
	pod.slot = before.slot
	c.newest[pod.slot] = pod
}

// Len returns how many pods there have been.
func (c *Cluster) Len() int { return len(c.all) }

// ByUID returns a pod, deleted or not, or nil.
func (c *Cluster) ByUID(uid string) *Pod {
	number, err := strconv.Atoi(strings.TrimPrefix(uid, uidPrefix))
	if err != nil || number < 1 || number > len(c.all) || c.all[number-1].UID != uid {
		return nil
	}
	return c.all[number-1]
}

// ByName returns the newest pod of a name, deleted or not, or nil.
func (c *Cluster) ByName(name string) *Pod { return c.byName[name] }

// Newest returns the newest pod of each name, in the order in which the names were
// first used.
func (c *Cluster) Newest() []*Pod { return c.newest }

// Present returns every pod but those that [Cluster.RetireDead] has taken out.
func (c *Cluster) Present() []*Pod { return c.present }

// Unclean yields the pods that have something of ours in the kernel, in any order.
func (c *Cluster) Unclean() iter.Seq[*Pod] { return maps.Keys(c.unclean) }

// RetireDead takes the pods of which nothing is left out of [Cluster.Present].
func (c *Cluster) RetireDead() {
	still := c.present[:0]
	for _, pod := range c.present {
		pod.retired = pod.Deleted && !pod.Unlisted && pod.Truth.Clean && len(pod.Living) == 0
		if !pod.retired {
			still = append(still, pod)
		}
	}
	c.present = still
}

// MakePresent puts a retired pod back, because a daemon is about to hear of it.
func (c *Cluster) MakePresent(pod *Pod) {
	if pod.retired {
		pod.retired = false
		c.present = append(c.present, pod)
	}
}

// Live reports whether the pod is neither deleted nor finished.
func (pod *Pod) Live() bool { return !pod.Deleted && !pod.Object.Finished }

// Annotated reports whether the pod has an API object with the annotation.
func (pod *Pod) Annotated() bool { return !pod.Deleted && pod.Object.Annotated }

// Static reports whether the pod's API object is a mirror.
func (pod *Pod) Static() bool { return pod.Object.MirrorUID != "" }

// CanStart reports whether the kubelet would give the pod a sandbox. It starts a
// static pod again whatever its mirror's phase, and without one.
func (pod *Pod) CanStart() bool { return pod.Live() || pod.Static() && !pod.Deleted || pod.Unlisted }
