package kernel_test

import (
	"errors"
	"net"
	"sync/atomic"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"

	"github.com/podenroll/podenroll/backend/kernel"
	"github.com/podenroll/podenroll/internal/testnet"
)

// releasedAttachType is what the agent of v0.1.0 loads its XDP program with.
const releasedAttachType = ebpf.AttachXDP

// deniedPort is what the example's XDP program lets nobody reach.
const deniedPort = 23

// exampleSpec reads the example as a version of package ebpf would that gives
// SEC("xdp") this attach type.
func (r *rig) exampleSpec(attachType ebpf.AttachType) *ebpf.CollectionSpec {
	r.Helper()
	spec, err := ebpf.LoadCollectionSpec(exampleObject.Path)
	r.must(err)
	spec.Programs[exampleObject.XDP].AttachType = attachType
	return spec
}

// startLoadingItself starts a daemon whose attach type Load has no say in.
func (r *rig) startLoadingItself(attachType ebpf.AttachType) {
	r.Helper()
	loaded, err := ebpf.NewCollection(r.exampleSpec(attachType))
	r.must(err)
	r.Cleanup(loaded.Close)
	r.cfg.XDP = loaded.Programs[exampleObject.XDP]
	r.cfg.TC = loaded.Programs[exampleObject.TC]
	r.start()
}

// deniedTraffic sends to the pod's denied port, without a pause, before, during and
// after change. It returns whether any of that arrived.
func (r *rig) deniedTraffic(p *testnet.Pod, change func()) (arrived bool) {
	r.Helper()
	var listener *net.UDPConn
	r.must(p.Do(func() (err error) {
		listener, err = net.ListenUDP("udp4", &net.UDPAddr{Port: deniedPort})
		return err
	}))
	defer listener.Close()
	sender, err := net.ListenUDP("udp4", &net.UDPAddr{})
	r.must(err)
	defer sender.Close()
	wire, err := p.Wire(p.Veths[0])
	r.must(err)
	defer wire.Close()

	// Each denied packet is followed by one that has to arrive.
	round := func() error {
		via := unix.PktInfo4(&unix.Inet4Pktinfo{Ifindex: int32(p.Veths[0].Peer)})
		_, _, err := sender.WriteMsgUDP([]byte("denied"), via, &net.UDPAddr{IP: net.IPv4bcast, Port: deniedPort})
		if err != nil && !errors.Is(err, unix.ENOBUFS) {
			return err
		}
		_, err = wire.Exchange(testnet.ToPod)
		return err
	}
	r.must(round())
	var stopping atomic.Bool
	defer stopping.Store(true)
	stopped := make(chan error, 1)
	go func() {
		var err error
		for err == nil && !stopping.Load() {
			err = round()
		}
		stopped <- err
	}()
	change()
	stopping.Store(true)
	r.must(<-stopped)
	r.must(round())
	return r.hasDatagram(listener)
}

func (r *rig) hasDatagram(conn *net.UDPConn) bool {
	r.Helper()
	raw, err := conn.SyscallConn()
	r.must(err)
	var readErr error
	r.must(raw.Control(func(fd uintptr) { _, _, readErr = unix.Recvfrom(int(fd), nil, unix.MSG_DONTWAIT) }))
	if errors.Is(readErr, unix.EAGAIN) {
		return false
	}
	r.must(readErr)
	return true
}

// xdpLink returns the pod's pinned XDP link, and the program on its hook.
func (r *rig) xdpLink(p *testnet.Pod) (link.ID, ebpf.ProgramID) {
	r.Helper()
	pinned, err := link.LoadPinnedLink(r.pin(p, "xdp"), nil)
	r.must(err)
	defer pinned.Close()
	info, err := pinned.Info()
	r.must(err)
	program, err := p.XDP(p.Veths[0])
	r.must(err)
	return info.ID, program
}

// newReleasedNode returns a pod that is enrolled as by the agent of v0.1.0.
func newReleasedNode(t *testing.T) (*rig, *testnet.Pod) {
	r := newRig(t)
	r.startLoadingItself(releasedAttachType)
	return r, r.enroll(r.pod(1))
}

func TestLoadUpgradesTheReleasedAgentsLinks(t *testing.T) {
	for name, load := range map[string]func(*rig) (*kernel.Backend, error){
		"this ebpf": func(r *rig) (*kernel.Backend, error) { return kernel.Load(exampleObject, r.cfg) },
		"older ebpf": func(r *rig) (*kernel.Backend, error) {
			return kernel.LoadSpec(exampleObject, r.exampleSpec(ebpf.AttachNone), r.cfg)
		},
		"newer ebpf": func(r *rig) (*kernel.Backend, error) {
			return kernel.LoadSpec(exampleObject, r.exampleSpec(ebpf.AttachXDP), r.cfg)
		},
	} {
		t.Run(name, func(t *testing.T) {
			r, p := newReleasedNode(t)
			upgrade := func() {
				r.stop()
				daemon, err := load(r)
				r.must(err)
				r.closeLater(daemon)
				r.daemon = daemon
			}
			rollBack := func() { r.startLoadingItself(releasedAttachType) }
			for _, restart := range []func(){upgrade, rollBack} {
				oldLink, oldProgram := r.xdpLink(p)
				arrived := r.deniedTraffic(p, func() {
					restart()
					r.enroll(p)
				})
				if arrived {
					t.Error("a denied packet arrived")
				}
				if newLink, newProgram := r.xdpLink(p); newLink != oldLink || newProgram == oldProgram {
					t.Errorf("link %d with program %d became link %d with program %d, want the same link with another program",
						oldLink, oldProgram, newLink, newProgram)
				}
			}
		})
	}
}

// This is what Load prevents, and so shows that the test above can fail.
func TestAnotherAttachTypeTakesANewLink(t *testing.T) {
	r, p := newReleasedNode(t)
	oldLink, _ := r.xdpLink(p)
	r.startLoadingItself(ebpf.AttachNone)
	if newLink, _ := r.xdpLink(r.enroll(p)); newLink == oldLink {
		t.Error("the kernel has updated the link")
	}
}

func TestNetlinkXDPIsTakenOverAcrossAttachTypes(t *testing.T) {
	r := newRig(t)
	p := r.legacyPod(link.XDPDriverMode, 1, unix.ETH_P_ALL) // with AttachNone
	r.cfg.TakeOver = ourNames
	r.startLoadingItself(ebpf.AttachXDP)
	r.enroll(p)
	if r.deniedTraffic(p, func() {}) {
		t.Error("a denied packet arrived")
	}
}

// Opting out and in again has a gap, and the traffic shows it.
func TestDeniedTrafficSeesAGap(t *testing.T) {
	r, p := newReleasedNode(t)
	r.must(testnet.Eventually(func() error {
		arrived := r.deniedTraffic(p, func() {
			r.remove(p)
			r.startLoadingItself(ebpf.AttachNone)
			r.enroll(p)
		})
		if !arrived {
			return errors.New("no denied packet arrived while the pod had no program")
		}
		return nil
	}))
}
