package bench

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/containernetworking/cni/pkg/invoke"

	"github.com/podenroll/podenroll/backend/kernel"
	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/gate"
	"github.com/podenroll/podenroll/gate/cni"
	"github.com/podenroll/podenroll/internal/testnet"
)

const burst = 50

// enrollAll is the keeper of a daemon that wants every pod.
type enrollAll struct {
	machine *fsm.Machine
	// latest is how long the last enrollment took.
	latest *atomic.Int64
}

func (k enrollAll) Admit(ctx context.Context, s gate.Sandbox) error {
	start := time.Now()
	defer func() { k.latest.Store(int64(time.Since(start))) }()
	return k.machine.Enroll(ctx, fsm.Pod{UID: s.PodUID, Namespace: s.Namespace, Name: s.Name, IPs: s.IPs, NetnsPath: s.NetnsPath})
}

func (enrollAll) Release(gate.Sandbox) {}

// gatedNode plays a runtime whose chain is the ptp plugin and ours, with a daemon behind that.
type gatedNode struct {
	*node
	ptp, plugin, socket string
	// empty is a Go program that does nothing: the floor for any plugin in Go.
	empty string

	latestEnrollment atomic.Int64
}

// start runs the daemon and its gate.
func (n *gatedNode) start(b *testing.B) (stop func()) {
	dataplane, err := kernel.New(kernel.Config{PinPath: n.pinPath(), Inbound: n.programs.TC, Outbound: n.programs.TC, ControlMap: n.control})
	check(b, err)
	machine, stopMachine := runMachine(b, fsm.Config{Dataplane: dataplane, Annotator: acceptAll{}})
	machine.Synced()

	ready, ended := make(chan struct{}), make(chan error)
	config := cni.Config{
		ConfDir: b.TempDir(), BinDir: b.TempDir(), TrustBinDir: true, Socket: filepath.Join(b.TempDir(), "gate"), Plugin: n.plugin,
		Logger: slog.New(slog.DiscardHandler), OnReady: func() { close(ready) },
	}
	n.socket = config.Socket
	check(b, os.WriteFile(filepath.Join(config.ConfDir, "10-pods.conflist"), []byte(`{"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "ptp"}]}`), 0o600))
	ctx, cancel := context.WithCancel(b.Context())
	go func() { ended <- cni.Run(ctx, enrollAll{machine, &n.latestEnrollment}, config) }()
	select {
	case <-ready:
	case err := <-ended:
		b.Fatal("the gate has ended: ", err)
	}
	return func() {
		cancel()
		check(b, <-ended)
		stopMachine()
		check(b, dataplane.Close())
	}
}

// addition is one pod's way through the chain.
type addition struct {
	pod              *testnet.Pod
	result           []byte
	ptp, ours, empty time.Duration
	// Two parts of ours, which are known only for a pod that is added alone: the
	// plugin when it need not ask the daemon, and the daemon's work.
	exempt, enrollment time.Duration
}

// add runs a plugin's ADD, and returns the time from its exec to its exit.
func (a *addition) add(plugin, fields string) (time.Duration, error) {
	cmd := exec.Command(plugin)
	cmd.Env = []string{
		"CNI_COMMAND=ADD", "CNI_IFNAME=eth0", "CNI_CONTAINERID=" + a.pod.UID, "CNI_NETNS=" + a.pod.NetnsPath, "CNI_PATH=" + os.Getenv("CNI_PATH"),
		"CNI_ARGS=IgnoreUnknown=1;K8S_POD_NAMESPACE=shop;K8S_POD_NAME=web;K8S_POD_UID=" + a.pod.UID,
	}
	cmd.Stdin = bytes.NewReader(fmt.Appendf(nil, `{"cniVersion": "1.0.0", "name": "pods", "type": %q, %s}`, filepath.Base(plugin), fields))
	start := time.Now()
	result, err := cmd.Output()
	took := time.Since(start)
	if err != nil {
		return 0, fmt.Errorf("%s: %w: %s", filepath.Base(plugin), err, result)
	}
	a.result = result
	return took, nil
}

// addByPTP uses the quickest IPAM plugin, which takes no lock and writes no file.
func (n *gatedNode) addByPTP(a *addition) (err error) {
	a.ptp, err = a.add(n.ptp, fmt.Sprintf(`"ipam": {"type": "static", "addresses": [{"address": "%v/16", "gateway": "10.1.255.254"}]}`, a.pod.IPs[0]))
	return err
}

func (n *gatedNode) addByOurs(a *addition) (err error) {
	a.ours, err = a.add(n.plugin, fmt.Sprintf(`"socket": %q, "prevResult": %s`, n.socket, a.result))
	return err
}

func (n *gatedNode) addAsExempt(a *addition) (err error) {
	a.exempt, err = a.add(n.plugin, fmt.Sprintf(`"exempt": ["shop"], "prevResult": %s`, a.result))
	return err
}

func (n *gatedNode) addByNothing(a *addition) (err error) {
	a.empty, err = a.add(n.empty, `"prevResult": {}`)
	return err
}

// newAdditions makes sandboxes without an interface.
func (n *gatedNode) newAdditions(b *testing.B, first int) []*addition {
	additions := make([]*addition, burst)
	for i := range additions {
		pod, err := n.NewPod(uidOf(first+i), nil, 0)
		check(b, err)
		pod.IPs = []netip.Addr{podOf(first + i).IPs[0]}
		additions[i] = &addition{pod: pod}
	}
	return additions
}

// verify asks the kernel whether the pod runs the program in both directions.
func (n *gatedNode) verify(b *testing.B, pod *testnet.Pod) {
	inner, err := pod.Netlink.LinkByName("eth0")
	check(b, err)
	veth := testnet.Veth{Name: "eth0", Index: inner.Attrs().Index, Peer: inner.Attrs().ParentIndex}
	pod.Veths = []testnet.Veth{veth}
	in, inErr := pod.Hook(veth.Index).Programs()
	outOnHost, hostErr := n.HostHook(veth.Peer).Programs()
	outInPod, podErr := pod.Hook(veth.Index).Egress().Programs()
	check(b, errors.Join(inErr, hostErr, podErr))
	if len(in) != 1 || len(outOnHost)+len(outInPod) != 1 {
		b.Fatalf("%s is not enforced: inbound %v, outbound %v and %v", pod.UID, in, outOnHost, outInPod)
	}
}

func allAtOnce(b *testing.B, additions []*addition, add func(*addition) error) {
	var adding sync.WaitGroup
	errs := make([]error, len(additions))
	for i, a := range additions {
		adding.Add(1)
		go func() {
			defer adding.Done()
			errs[i] = add(a)
		}()
	}
	adding.Wait()
	check(b, errors.Join(errs...))
}

// round adds some pods one after the other, and then as many at once.
func (n *gatedNode) round(b *testing.B) (alone, together []*addition) {
	n.node = newNodeWithRoom(b, 0, 2*burst)
	defer n.close(b)
	n.loadPrograms(b)
	defer n.start(b)()
	alone, together = n.newAdditions(b, 1), n.newAdditions(b, 1+burst)
	for _, a := range alone {
		check(b, n.addByPTP(a))
		check(b, n.addByOurs(a))
		a.enrollment = time.Duration(n.latestEnrollment.Load())
		check(b, n.addAsExempt(a))
		check(b, n.addByNothing(a))
		n.verify(b, a.pod)
	}
	allAtOnce(b, together, n.addByPTP)
	allAtOnce(b, together, n.addByOurs)
	allAtOnce(b, together, n.addByNothing)
	for _, a := range together {
		n.verify(b, a.pod)
	}
	return alone, together
}

// compile builds a command as make image-binary does the plugin.
func compile(b *testing.B, source string) string {
	path := filepath.Join(b.TempDir(), filepath.Base(source))
	build := exec.Command("go", "build", "-trimpath", "-ldflags=-s -w", "-o", path, source)
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		b.Fatalf("%v\n%s", err, out)
	}
	return path
}

func timesOf(additions []*addition) (ptp, ours, empty []time.Duration) {
	for _, a := range additions {
		ptp = append(ptp, a.ptp)
		ours = append(ours, a.ours)
		empty = append(empty, a.empty)
	}
	return ptp, ours, empty
}

func p99(samples []time.Duration) float64 {
	return float64(slices.Sorted(slices.Values(samples))[(len(samples)*99+99)/100-1])
}

func BenchmarkGateADD(b *testing.B) {
	testnet.Require(b)
	ptp, err := invoke.FindInPath("ptp", filepath.SplitList(os.Getenv("CNI_PATH")))
	if err != nil {
		b.Skip("CNI_PATH must lead to the plugins ptp and static: ", err)
	}
	n := &gatedNode{ptp: ptp, plugin: compile(b, "../../cmd/podenroll-cni"), empty: compile(b, "./testdata/empty")}
	var alone, together []*addition
	for b.Loop() {
		moreAlone, moreTogether := n.round(b)
		alone, together = append(alone, moreAlone...), append(together, moreTogether...)
	}
	report := func(name string, figure func([]time.Duration) float64, of []*addition) {
		ptp, ours, empty := timesOf(of)
		b.ReportMetric(figure(ptp)/1e6, "ptp-ms-"+name)
		b.ReportMetric(figure(ours)/1e6, "podenroll-ms-"+name)
		b.ReportMetric(figure(empty)/1e6, "empty-program-ms-"+name)
		b.ReportMetric(figure(ours)/figure(ptp), "x-ptp-"+name)
	}
	report("median", median, alone)
	report("p99", p99, together)
	var exempt, enrollment []time.Duration
	for _, a := range alone {
		exempt, enrollment = append(exempt, a.exempt), append(enrollment, a.enrollment)
	}
	b.ReportMetric(median(exempt)/1e6, "exempt-pod-ms-median")
	b.ReportMetric(median(enrollment)/1e6, "enrollment-ms-median")
	b.ReportMetric(0, "ns/op")
}
