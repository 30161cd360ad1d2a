package kube

import (
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// selection is what the policy makes of a pod.
type selection uint8

const (
	undecided selection = iota
	notSelected
	selectedAndWanted
	selectedOnHost // it uses the host's network, so it is not wanted
)

// auditedPod is what the audit knows of one pod.
type auditedPod struct {
	// object is nil while the API does not have the pod.
	object *corev1.Pod
	// since is when the object came, or else the last question from the runtime.
	since time.Time
	// isNew tells that the object came after the first list, and without an IP. So no
	// earlier daemon can have let the pod pass.
	isNew bool

	// openQuestions counts the calls of Admit that have not returned.
	openQuestions int
	passes        []pass
	// checkedCookie is that of the last sandbox that was found bare, and has been matched
	// with a pass or counted.
	checkedCookie uint64
	// Each of these warnings comes once for a pod.
	warnedOfEnd, warnedOfAddress, warnedOfHost bool
}

// pass is why a sandbox may be found without programs: the gate has let it start, or it
// ran while its pod was not selected.
type pass struct {
	// id is the runtime's name for the sandbox, or empty in the second case.
	id  string
	ips []netip.Addr
	// used tells that a sandbox has been matched with it. A later one can have the same IPs.
	used bool
}

func (p *auditedPod) addPass(id string, ips []netip.Addr) {
	known := func(other pass) bool {
		return other.id == id && slices.Equal(other.ips, ips) && (id != "" || !other.used)
	}
	if len(ips) > 0 && !slices.ContainsFunc(p.passes, known) {
		p.passes = keepLast(p.passes, pass{id: id, ips: ips})
	}
}

// usePasses uses up those for a sandbox's IPs, and reports whether there was one.
func (p *auditedPod) usePasses(ips []netip.Addr) (had bool) {
	for i := range p.passes {
		if pass := &p.passes[i]; !pass.used && shareAnIP(pass.ips, ips) {
			pass.used = true
			had = true
		}
	}
	return had
}

// hasRunAt reports whether the API shows that a container has run in the sandbox with
// these IPs.
func (p *auditedPod) hasRunAt(ips []netip.Addr) bool {
	return p.object != nil && shareAnIP(identify(p.object).IPs, ips) && !awaitsFirstContainer(p.object)
}

func shareAnIP(a, b []netip.Addr) bool {
	return slices.ContainsFunc(a, func(ip netip.Addr) bool { return slices.Contains(b, ip) })
}

// awaitsFirstContainer reports whether a pod's status shows that nothing has run in its
// sandbox. With NRI's required_plugins, the runtime makes one and refuses its containers.
func awaitsFirstContainer(pod *corev1.Pod) bool {
	var waits, ended, restarted bool
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		// CrashLoopBackOff is no sign: the kubelet also says it of a container that was refused.
		if c.State.Running != nil {
			return false
		}
		waits = waits || c.State.Waiting != nil
		ended = ended || c.State.Terminated != nil
		restarted = restarted || c.LastTerminationState.Terminated != nil
	}
	// Once a container has been restarted, one that has ended may have run in an earlier sandbox.
	return waits && (!ended || restarted)
}
