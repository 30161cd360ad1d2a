package cluster

import (
	"net/netip"
	"slices"

	"github.com/podenroll/podenroll/backend"
)

// MaxAge is how many sandboxes before its newest a pod remembers.
const MaxAge = 3

// Sandbox is one network namespace that a pod has, or had.
type Sandbox struct {
	// Number counts the pod's sandboxes, from 1.
	Number int
	// IPs has an IPv4 address, and then an IPv6 one.
	IPs []netip.Addr
	// Path is for whoever makes the namespace to fill in.
	Path string
	// Cookie is zero until it lingers.
	Cookie uint64
	// StepCookie is the cookie from the start, for whoever makes the namespace to fill in if
	// there are steps.
	StepCookie uint64
	// Held tells that a gate has not let its containers start.
	Held bool
	// Truth is about this sandbox alone. It is not Running once it is gone.
	Truth Truth
}

// Truth is what the kernel and the steps hold.
type Truth struct {
	backend.Truth
	// Steps names those that are all set. The slice is never changed.
	Steps []string
}

// Lingers reports whether the sandbox has been set aside for a newer one.
func (s *Sandbox) Lingers() bool { return s.Cookie != 0 }

// SharesAnIP reports whether the two have an address in common.
func (s *Sandbox) SharesAnIP(other *Sandbox) bool {
	return slices.ContainsFunc(s.IPs, func(ip netip.Addr) bool { return slices.Contains(other.IPs, ip) })
}

// Sandbox returns the pod's newest sandbox, or the one so many before it, whether
// or not that still exists. It is nil if there was none.
func (pod *Pod) Sandbox(age int) *Sandbox {
	if age >= len(pod.sandboxes) {
		return nil
	}
	return pod.sandboxes[len(pod.sandboxes)-1-age]
}

// AddSandbox gives the pod its next sandbox. The last one must be gone or set aside.
func (c *Cluster) AddSandbox(pod *Pod, choice AddressChoice) *Sandbox {
	pod.SandboxesMade++
	made := &Sandbox{Number: pod.SandboxesMade, IPs: c.addresses.allocate(pod, choice)}
	pod.Living = append(pod.Living, made)
	pod.sandboxes = append(pod.sandboxes[max(len(pod.sandboxes)-MaxAge, 0):], made)
	return made
}

// SetHeld tells whether a sandbox's containers wait for a gate.
func (c *Cluster) SetHeld(s *Sandbox, held bool) { s.Held = held }

// SetAside lets the pod's current sandbox linger under a cookie, which is zero if
// it has none. Either way the next gets a new path.
func (c *Cluster) SetAside(pod *Pod, cookie uint64) {
	pod.ChangedPath = pod.SandboxesMade > 0
	if cookie != 0 {
		pod.Sandbox(0).Cookie = cookie
		pod.HasLingered = true
	}
}

// Observe takes in what the kernel holds for a pod, and asks lingering about each
// sandbox that was set aside. One that no longer runs gives up its address.
func (c *Cluster) Observe(pod *Pod, truth backend.Truth, lingering func(cookie uint64) backend.Truth) {
	c.setClean(pod, truth.Clean)
	pod.Truth = Truth{Truth: truth}

	living := pod.Living[:0]
	for _, s := range pod.Living {
		s.Truth = pod.Truth
		if s.Lingers() {
			s.Truth.Truth = lingering(s.Cookie)
		}
		if s.Truth.Running {
			living = append(living, s)
		} else {
			c.addresses.free(s.IPs[0])
		}
	}
	pod.Living = living
}

// ObserveSteps follows Observe where there are steps. It takes in whether nothing of them is left
// for the pod, and asks allSet about each sandbox that exists.
func (c *Cluster) ObserveSteps(pod *Pod, nothingLeft bool, allSet func(*Sandbox) []string) {
	pod.StepsLeft = !nothingLeft
	c.setClean(pod, pod.Truth.Clean && nothingLeft)
	for _, s := range pod.Living {
		s.Truth.Steps = allSet(s)
		if !s.Lingers() {
			pod.Truth.Steps = s.Truth.Steps
		}
	}
}

func (c *Cluster) setClean(pod *Pod, clean bool) {
	switch {
	case clean && !pod.Truth.Clean:
		delete(c.unclean, pod)
	case !clean && pod.Truth.Clean:
		c.unclean[pod] = true
	}
	pod.Truth.Clean = clean
}
