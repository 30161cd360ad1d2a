package replay

import (
	"encoding/binary"
	"net/netip"
	"slices"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm"
)

// The choices of a new sandbox's address. Without one it gets a new IPv4 address,
// and keeps the pod's IPv6 address and path, so that a silent change can be found.
const (
	addressNew    = "new"    // both addresses and the path are new
	addressReused = "reused" // likewise, but the IPv4 address is the one freed last
	addressSame   = "same"   // only the path is new
)

const (
	// maxLingering is how many sandboxes of one pod linger before the oldest goes.
	maxLingering = 8
	// maxAge is how many sandboxes back a late ADD can reach.
	maxAge = 3
)

// sandbox is one network namespace that a pod has, or had.
type sandbox struct {
	ips  []netip.Addr
	path string
	// cookie is known once it lingers.
	cookie uint64
	// truth is about this sandbox alone. It is not Running once it is gone.
	truth backend.Truth
	// marked tells that a daemon has attached something here, and begun no teardown.
	marked       bool
	everAttached bool // an attach has been tried while it existed
	watch        sandboxWatch
}

func (s *sandbox) sharesAnIP(other *sandbox) bool {
	return slices.ContainsFunc(s.ips, func(ip netip.Addr) bool { return slices.Contains(other.ips, ip) })
}

// addresses is the node's IP allocation.
type addresses struct {
	issued    uint32
	holders   map[netip.Addr]int // the sandboxes that hold each IPv4 address
	lastFreed netip.Addr
}

func (a *addresses) nextV4() netip.Addr {
	a.issued++
	var v4 [4]byte
	binary.BigEndian.PutUint32(v4[:], 10<<24|(a.issued%(1<<24-2)+1))
	return netip.AddrFrom4(v4)
}

func (a *addresses) free(v4 netip.Addr) {
	a.holders[v4]--
	if a.holders[v4] == 0 {
		delete(a.holders, v4)
		a.lastFreed = v4
	}
}

// choose returns the addresses of the pod's next sandbox.
func (a *addresses) choose(pod *pod, choice string) []netip.Addr {
	v6 := [16]byte{0xfd}
	binary.BigEndian.PutUint32(v6[12:], pod.number)
	if choice != "" {
		binary.BigEndian.PutUint32(v6[8:], uint32(pod.sandboxesMade))
	}
	ips := []netip.Addr{a.nextV4(), netip.AddrFrom16(v6)}

	last := pod.sandbox(0)
	switch {
	case choice == addressReused && a.lastFreed.IsValid() && a.holders[a.lastFreed] == 0:
		ips[0] = a.lastFreed
	case last == nil:
	case choice == "":
		ips[1] = last.ips[1]
	case choice == addressSame && last.path != "" && (last.truth.Running || a.holders[last.ips[0]] == 0):
		ips = last.ips
	}
	a.holders[ips[0]]++
	return ips
}

// sandbox returns the pod's newest sandbox, or the one so many before it, whether
// or not that still exists. It is nil if there was none.
func (pod *pod) sandbox(age int) *sandbox {
	if age >= len(pod.sandboxes) {
		return nil
	}
	return pod.sandboxes[len(pod.sandboxes)-1-age]
}

// lingers reports whether an older sandbox of the pod still exists.
func (pod *pod) lingers() bool {
	return slices.ContainsFunc(pod.living, func(s *sandbox) bool { return s.cookie != 0 })
}

// livingAt returns the sandbox that a backend means by a cookie. Unless that
// lingers it is taken for the current one, and is nil if there is none.
func (pod *pod) livingAt(cookie uint64) *sandbox {
	var current *sandbox
	for _, s := range pod.living {
		switch s.cookie {
		case cookie:
			return s
		case 0:
			current = s
		}
	}
	return current
}

// makeSandbox gives the pod a new sandbox, as the step's linger and address say.
func (p *player) makeSandbox(s *Step, pod *pod) {
	choice := s.What
	if s.Linger && choice == "" {
		choice = addressNew
	}
	if choice != "" && p.runtime == nil {
		p.warnOnce("this World has no sandboxes that linger and no addresses to choose, so the step does without")
		choice = ""
	}
	if !s.Linger || p.runtime == nil {
		p.kill(&Step{}, pod)
	}
	if choice != "" {
		p.setAside(pod)
	}

	pod.sandboxesMade++
	made := &sandbox{ips: p.addresses.choose(pod, choice)}
	var err error
	made.path, err = p.world.CreateSandbox(pod.uid, made.ips, pod.interfaces)
	p.must(err)
	if p.runtime != nil && err == nil {
		p.must(p.runtime.StartProcess(pod.uid))
	}
	pod.living = append(pod.living, made)
	pod.sandboxes = append(pod.sandboxes[max(len(pod.sandboxes)-maxAge, 0):], made)
	p.look(pod)
}

// setAside lets the pod's sandbox, if it has one, linger. The next gets a new path.
func (p *player) setAside(pod *pod) {
	cookie, err := p.runtime.SetAside(pod.uid)
	p.must(err)
	pod.changedPath = pod.sandboxesMade > 0
	if cookie != 0 {
		pod.sandbox(0).cookie = cookie
		pod.hasLingered = true
	}
	if len(pod.living) > maxLingering {
		p.must(p.runtime.DestroyAside(pod.uid, pod.living[0].cookie))
	}
}

// kill destroys the pod's sandbox or, with Linger, those that linger.
func (p *player) kill(s *Step, pod *pod) {
	for _, living := range pod.living {
		switch {
		case s.Linger && living.cookie != 0:
			p.must(p.runtime.DestroyAside(pod.uid, living.cookie))
		case !s.Linger && living.cookie == 0:
			p.must(p.world.DestroySandbox(pod.uid))
		}
	}
	p.look(pod)
}

func (p *player) killAll(pod *pod) {
	if pod.lingers() {
		p.kill(&Step{Linger: true}, pod)
	}
	p.kill(&Step{}, pod)
}

// lookAtSandboxes follows a new truth about the pod.
func (p *player) lookAtSandboxes(pod *pod) {
	pod.living = slices.DeleteFunc(pod.living, func(s *sandbox) bool {
		s.truth = pod.truth
		if s.cookie != 0 {
			var err error
			s.truth, err = p.runtime.TruthAside(pod.uid, s.cookie)
			p.must(err)
		}
		if !s.truth.Running {
			p.addresses.free(s.ips[0])
		}
		return !s.truth.Running
	})
}

// showSandbox puts the newest sandbox into the pod's API object.
func (pod *pod) showSandbox() {
	pod.shown = pod.sandbox(0)
	pod.object.IPs, pod.object.NetnsPath = pod.shown.ips, pod.shown.path
}

// canStart reports whether the kubelet would give the pod a sandbox. It starts a
// static pod again whatever its mirror's phase.
func (pod *pod) canStart() bool { return pod.live() || pod.static() && !pod.deleted }

func (p *player) newSandbox(s *Step, pod *pod) {
	if !pod.canStart() {
		return
	}
	p.makeSandbox(s, pod)
	switch {
	case !s.Silent:
		p.report(s, pod)
	case pod.object.IPs == nil:
		pod.showSandbox() // for the next event to carry
	}
}

func (p *player) report(_ *Step, pod *pod) {
	if pod.canStart() && pod.truth.Running {
		pod.object.Finished = false
		pod.showSandbox()
		p.publish(pod)
	}
}

func (p *player) cniAdd(s *Step, pod *pod) {
	if pod.canStart() {
		p.makeSandbox(s, pod)
		p.postAdd(pod, pod.sandbox(0))
	}
}

func (p *player) lateAdd(s *Step, pod *pod) {
	if named := pod.sandbox(s.Age); named != nil {
		p.postAdd(pod, named)
	}
}

// postAdd has the daemon's Enroll called, if its policy wants the pod.
func (p *player) postAdd(pod *pod, named *sandbox) {
	o := pod.object
	if o.Intent == fsm.Unwanted || p.uninstalling || p.daemon == nil {
		return
	}
	if pod.past {
		pod.past = false
		p.present = append(p.present, pod)
	}
	pod.answer = answerWaiting
	request := fsm.Pod{UID: o.UID, MirrorUID: o.MirrorUID, Namespace: o.Namespace, Name: o.Name, IPs: named.ips, NetnsPath: named.path}
	p.outbox = append(p.outbox, message{kind: messageEnroll, pod: pod, object: request, sandbox: named})
}

func (p *player) addInterface(_ *Step, pod *pod) {
	switch {
	case !pod.truth.Running:
	case pod.interfaces == maxInterfaces:
		p.refuse("this gives a pod more interfaces than the limit of 256")
	default:
		pod.interfaces++
		p.must(p.world.AddInterface(pod.uid))
		p.look(pod)
	}
}
