package e2e

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/containernetworking/cni/libcni"
	types100 "github.com/containernetworking/cni/pkg/types/100"
	"golang.org/x/sys/unix"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	bridgeIP = "10.244.0.1"
	// The example's programs drop what goes to these ports, into and out of a pod.
	forbiddenInPort, forbiddenOutPort = 23, 25
	// probePackets is how many forbidden packets a probe sends each way.
	probePackets = 5
)

// cniNode is a node whose pods get their network from the bridge plugin, by libcni.
type cniNode struct {
	*node
	// loadsDropIns chooses cnitool as the runtime, and not the libcni in this program.
	loadsDropIns bool
	libcni       *libcni.CNIConfig
	// outside gets the forbidden packets that leave any pod.
	outside *net.UDPConn
}

func newCNINode(n *node) *cniNode {
	n.writePrimary()
	outside, err := net.ListenUDP("udp4", &net.UDPAddr{Port: forbiddenOutPort})
	must(n.T, err)
	n.Cleanup(func() { outside.Close() })
	return &cniNode{node: n, outside: outside, libcni: libcni.NewCNIConfigWithCacheDir([]string{"/lib/cni", n.cni.bin}, n.TempDir(), nil)}
}

// startGate returns once the agent is ready and has its plugin in the primary's list. The
// runtime has two folders of plugins, and the primary's are in the other.
func (n *cniNode) startGate(flags ...string) *process {
	n.Helper()
	agent := n.startAgent(append(flags, withGate, "--cni-trust-bin-dir")...)
	agent.awaitOutput(gateIsInLog)
	return agent
}

// newPod makes a pod's API object and an empty sandbox. The object never gets an IP: a
// kubelet would publish that only after the pod has begun to run.
func (n *cniNode) newPod(name string, labels map[string]string) *pod {
	n.Helper()
	p := n.createPod(metav1.ObjectMeta{Name: name, Labels: labels})
	var err error
	p.sandbox, err = n.kernel.NewPod(p.uid, nil, 0)
	must(n.T, err)
	return p
}

// network loads the primary's list as a runtime that knows no drop-ins does.
func (n *cniNode) network() (*libcni.NetworkConfigList, error) {
	text, err := os.ReadFile(filepath.Join(n.cni.conf, primaryFile))
	if err != nil {
		return nil, err
	}
	return libcni.ConfListFromBytes(text)
}

func (n *cniNode) runtimeConf(p *pod) *libcni.RuntimeConf {
	return &libcni.RuntimeConf{
		ContainerID: "sandbox-" + p.uid, NetNS: p.sandbox.NetnsPath, IfName: "eth0",
		Args: [][2]string{{"IgnoreUnknown", "1"}, {"K8S_POD_NAMESPACE", n.name}, {"K8S_POD_NAME", p.name}, {"K8S_POD_UID", p.uid}},
	}
}

// add runs the chain's ADD, and returns the pod's IP.
func (n *cniNode) add(p *pod) (net.IP, error) {
	if n.loadsDropIns {
		return n.addByCNITool(p)
	}
	network, err := n.network()
	if err != nil {
		return nil, err
	}
	result, err := n.libcni.AddNetworkList(n.Context(), network, n.runtimeConf(p))
	if err != nil {
		return nil, err
	}
	return result.(*types100.Result).IPs[0].Address.IP, nil
}

func (n *cniNode) addByCNITool(p *pod) (net.IP, error) {
	var args []string
	for _, pair := range n.runtimeConf(p).Args {
		args = append(args, pair[0]+"="+pair[1])
	}
	var stderr strings.Builder
	cmd := exec.CommandContext(n.Context(), "/bin/cnitool", "add", "pods", p.sandbox.NetnsPath)
	cmd.Env = []string{"NETCONFPATH=" + n.cni.conf, "CNI_PATH=/lib/cni:" + n.cni.bin, "CNI_ARGS=" + strings.Join(args, ";")}
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		cause, _, _ := strings.Cut(stderr.String(), "\n") // its usage follows
		return nil, fmt.Errorf("%w: %s", err, cause)
	}
	result, err := types100.NewResult(out)
	if err != nil {
		return nil, err
	}
	return result.(*types100.Result).IPs[0].Address.IP, nil
}

// startAgain is startAndProbe after a failed ADD, which a runtime first undoes.
func (n *cniNode) startAgain(p *pod) (leaked int, err error) {
	network, err := n.network()
	if err != nil {
		return 0, err
	}
	if err := n.libcni.DelNetworkList(n.Context(), network, n.runtimeConf(p)); err != nil {
		return 0, err
	}
	return n.startAndProbe(p)
}

// startAndProbe runs ADD and, as a container's first instructions would, sends forbidden
// packets both ways at once. It returns how many have arrived. Permitted packets must
// then get through both ways, which shows that the forbidden ones have had their chance.
func (n *cniNode) startAndProbe(p *pod) (leaked int, err error) {
	ip, err := n.add(p)
	if err != nil {
		return 0, err
	}
	var inside, podEnd *net.UDPConn
	err = p.sandbox.Do(func() error {
		var err1, err2 error
		inside, err1 = net.ListenUDP("udp4", &net.UDPAddr{Port: forbiddenInPort})
		podEnd, err2 = net.ListenUDP("udp4", &net.UDPAddr{IP: ip})
		return errors.Join(err1, err2)
	})
	if err != nil {
		return 0, err
	}
	defer inside.Close()
	defer podEnd.Close()
	hostEnd, err := net.ListenUDP("udp4", &net.UDPAddr{IP: net.ParseIP(bridgeIP)})
	if err != nil {
		return 0, err
	}
	defer hostEnd.Close()

	err = errors.Join(sendPast(podEnd, hostEnd, forbiddenOutPort), sendPast(hostEnd, podEnd, forbiddenInPort))
	return drain(inside) + drain(n.outside), err
}

// sendPast sends packets to a forbidden port beside a socket, and then one to the socket.
func sendPast(from, to *net.UDPConn, forbiddenPort uint16) error {
	permitted := to.LocalAddr().(*net.UDPAddr).AddrPort()
	for range probePackets {
		if _, err := from.WriteToUDPAddrPort([]byte("forbidden"), netip.AddrPortFrom(permitted.Addr(), forbiddenPort)); err != nil {
			return err
		}
	}
	if _, err := from.WriteToUDPAddrPort([]byte("permitted"), permitted); err != nil {
		return err
	}
	if err := to.SetReadDeadline(time.Now().Add(time.Minute)); err != nil {
		return err
	}
	if _, err := to.Read(make([]byte, 16)); err != nil {
		return fmt.Errorf("a permitted packet did not arrive: %w", err)
	}
	return nil
}

// drain counts the packets that wait in a socket.
func drain(conn *net.UDPConn) (packets int) {
	raw, _ := conn.SyscallConn() // fails only for a nil conn
	_ = raw.Control(func(fd uintptr) {
		for {
			if _, _, err := unix.Recvfrom(int(fd), make([]byte, 16), unix.MSG_DONTWAIT); err != nil {
				return
			}
			packets++
		}
	})
	return packets
}

// wantLeaks starts a wanted pod, and requires that so many forbidden packets pass.
func (n *cniNode) wantLeaks(name string, want int) *pod {
	n.Helper()
	p := n.newPod(name, nil)
	leaked, err := n.startAndProbe(p)
	must(n.T, err)
	if n.Logf("%s: %d of %d forbidden packets passed", name, leaked, 2*probePackets); leaked != want {
		n.Errorf("%s: want %d", name, want)
	}
	return p
}

// wantHeld requires that a pod's ADD fails, saying text.
func (n *cniNode) wantHeld(p *pod, text string) {
	n.Helper()
	_, err := n.add(p)
	if n.Logf("%s: %v", p.name, err); err == nil || !strings.Contains(err.Error(), text) {
		n.Errorf("%s: want an error with %q", p.name, text)
	}
}
