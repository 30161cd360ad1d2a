package e2e

import (
	"encoding/json"
	"errors"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

// The VM's network, on which it reaches the API server and nothing else.
const vmSubnet, vmAddress, vmAPIServer = "10.96.0.0/24", "10.96.0.15/24", "10.96.0.1:443"

// guestPlan is what the guest needs to know of the cluster.
type guestPlan struct {
	AdminToken      string
	Agent, Cleaning corev1.Container
}

// testGateInAVM runs TestGuest under software emulation, so that no bridge is made on
// the machine's own kernel.
func testGateInAVM(n *node) {
	prepared := os.Getenv("PODENROLL_E2E_VM")
	if prepared == "" {
		cannotRun(n.T, "PODENROLL_E2E_VM is empty: scripts/e2e.sh prepares the VM")
	}
	qemu := exec.CommandContext(n.Context(), "qemu-system-x86_64", "-accel", "tcg", "-smp", "2", "-m", "2G",
		"-display", "none", "-monitor", "none", "-serial", "stdio", "-no-reboot",
		"-nic", "user,model=virtio-net-pci,restrict=on,ipv6=off,net="+vmSubnet+",guestfwd=tcp:"+vmAPIServer+"-cmd:busybox nc "+apiHost+" "+apiPort,
		"-kernel", filepath.Join(prepared, "vmlinuz"), "-initrd", n.makeInitrd(prepared),
		// With fixed addresses, qemu translates a program once and not at every start.
		"-append", "console=ttyS0 loglevel=3 panic=-1 mitigations=off norandmaps")
	qemu.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	runtime.LockOSThread() // the parent-death signal goes by thread
	defer runtime.UnlockOSThread()
	out, err := qemu.CombinedOutput()
	console := strings.ReplaceAll(string(out), "\r", "")
	if n.Log(console); err != nil || !strings.Contains(console, "--- PASS: TestGuest (") || strings.Contains(console, "--- SKIP") {
		n.Errorf("the guest's tests have not passed; qemu's error is %v", err)
	}
}

// makeInitrd packs this test program, the commands and the plugins, with their libraries.
func (n *node) makeInitrd(prepared string) string {
	root, initrd := n.TempDir(), filepath.Join(n.TempDir(), "initrd")
	add := func(to, from string) {
		data, err := os.ReadFile(from)
		must(n.T, err)
		must(n.T, os.MkdirAll(filepath.Dir(filepath.Join(root, to)), 0o755))
		must(n.T, os.WriteFile(filepath.Join(root, to), data, 0o755))
	}
	self, err := os.Executable()
	must(n.T, err)
	busybox, err := exec.LookPath("busybox")
	must(n.T, err)
	for to, from := range map[string]string{
		"src/test/e2e/test":  self,
		"bin/busybox":        busybox,
		"bin/podenroll":      filepath.Join(n.cluster.bin, "podenroll"),
		"bin/podenroll-cni":  filepath.Join(n.cluster.bin, "podenroll-cni"),
		"bin/cnitool":        filepath.Join(prepared, "cnitool"),
		"lib/cni/bridge":     filepath.Join(prepared, "plugins", "bridge"),
		"lib/cni/host-local": filepath.Join(prepared, "plugins", "host-local"),
	} {
		add(to, from)
		libraries, _ := exec.Command("ldd", from).Output() // fails on a static program
		for _, match := range regexp.MustCompile(`(/\S+) \(0x`).FindAllStringSubmatch(string(libraries), -1) {
			add(match[1], match[1])
		}
	}
	add("init", "testdata/init")
	for _, object := range []string{exampleObject, partsObject} {
		add(filepath.Join("src/test/e2e", object), object)
	}
	must(n.T, os.CopyFS(filepath.Join(root, accountDir), os.DirFS(accountDir)))
	must(n.T, os.CopyFS(filepath.Join(root, "modules"), os.DirFS(filepath.Join(prepared, "modules"))))
	plan, err := json.Marshal(guestPlan{n.cluster.adminToken(n), n.cluster.agent, n.cluster.cleaning})
	must(n.T, errors.Join(err, os.WriteFile(filepath.Join(root, "guest.json"), plan, 0o600)))

	pack := exec.Command("sh", "-c", `find . | cpio --quiet -o -H newc >"$0"`, initrd)
	pack.Dir = root
	if out, err := pack.CombinedOutput(); err != nil {
		n.Fatalf("cpio: %v\n%s", err, out)
	}
	return initrd
}

// joinCluster gives the guest the cluster that runs outside it, at the usual address.
func joinCluster(t *testing.T, planFile string) *cluster {
	var plan guestPlan
	text, err := os.ReadFile(planFile)
	must(t, errors.Join(err, json.Unmarshal(text, &plan)))
	takeTheVMsInterface(t)
	listener, err := net.Listen("tcp", apiHost+":"+apiPort)
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go forward(conn, vmAPIServer)
		}
	}()
	admin, err := kubernetes.NewForConfig(&rest.Config{
		Host: "https://" + apiHost + ":" + apiPort, BearerToken: plan.AdminToken, QPS: -1, TLSClientConfig: rest.TLSClientConfig{CAFile: accountDir + "/ca.crt"},
	})
	must(t, err)
	return &cluster{root: t, bin: "/bin", admin: admin, agent: plan.Agent, cleaning: plan.Cleaning}
}

// takeTheVMsInterface moves eth0 into the network namespace that TestMain has made.
func takeTheVMsInterface(t *testing.T) {
	initial, err := netns.GetFromPid(1)
	must(t, err)
	defer initial.Close()
	outside, err := netlink.NewHandleAt(initial, syscall.NETLINK_ROUTE)
	must(t, err)
	defer outside.Close()
	eth0, err := outside.LinkByName("eth0")
	must(t, err)
	must(t, outside.LinkSetNsPid(eth0, os.Getpid()))

	eth0, err = netlink.LinkByName("eth0")
	must(t, err)
	address, err := netlink.ParseAddr(vmAddress)
	must(t, err)
	must(t, errors.Join(netlink.AddrAdd(eth0, address), netlink.LinkSetUp(eth0)))
}

// forward joins a connection to an address, until either side hangs up.
func forward(conn net.Conn, address string) {
	defer conn.Close()
	server, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	go func() {
		defer server.Close()
		_, _ = io.Copy(server, conn)
	}()
	_, _ = io.Copy(conn, server)
}
