package node

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/podenroll/podenroll/test/node/internal/wire"
)

const (
	agentImage = "registry.example/podenroll:dev" // as in the manifests
	nextImage  = "registry.example/podenroll:next"
	probeImage = "registry.example/probe:dev"
	pauseImage = "registry.example/pause:dev" // as in containerd's config.toml
)

// vm is the machine of the node. Its network reaches nothing but the API server.
type vm struct {
	owner         *testing.T // the test that the machine ends with
	disk, console string
	apiPort       string
	guestPort     string // on 127.0.0.1
	qemu          *process
}

// newVM makes a machine's disk. extraFiles has contents by their paths on it.
func newVM(t *testing.T, c *cluster, logs string, extraFiles map[string][]byte) *vm {
	dir := t.TempDir()
	root := filepath.Join(dir, "root")
	must(t, os.CopyFS(root, os.DirFS(filepath.Join(prepared, "root"))))
	c.writeKubeconfig(t, filepath.Join(root, "etc/kubernetes/kubeconfig"), serviceIP+":443", c.kubeletToken)
	saveImages(t, root)
	for path, content := range extraFiles {
		writeFile(t, filepath.Join(root, path), content)
	}

	v := &vm{owner: t, disk: filepath.Join(dir, "disk"), console: filepath.Join(logs, "console.log"), apiPort: c.port, guestPort: freePort(t)}
	if output, err := exec.Command("mke2fs", "-q", "-t", "ext4", "-E", "lazy_itable_init=0", "-d", root, v.disk, "2G").CombinedOutput(); err != nil {
		t.Fatalf("mke2fs: %v\n%s", err, output)
	}
	return v
}

// saveImages puts the images where the node imports them from at its first boot.
func saveImages(t *testing.T, root string) {
	agent, err := readDockerfile(string(readFile(t, deployFile("Dockerfile"))), repository)
	must(t, err)
	agent.save(t, filepath.Join(root, "images/agent.tar"), agentImage, nextImage)

	probe := image{files: []imageFile{{program("probe"), "/probe"}}, entrypoint: []string{"/probe"}}
	probe.save(t, filepath.Join(root, "images/probe.tar"), probeImage)

	pause := image{files: []imageFile{{filepath.Join(root, "bin/busybox"), "/sleep"}}, entrypoint: []string{"/sleep", "1000d"}}
	pause.save(t, filepath.Join(root, "images/pause.tar"), pauseImage)
}

// powerOn returns once the guest program answers.
func (v *vm) powerOn(t *testing.T) {
	t.Helper()
	network := []string{
		"user", "model=virtio-net-pci", "restrict=on", "ipv6=off", "net=10.96.0.0/24",
		fmt.Sprintf("guestfwd=tcp:%s:443-cmd:busybox nc 127.0.0.1 %s", serviceIP, v.apiPort),
		fmt.Sprintf("hostfwd=tcp:127.0.0.1:%s-10.96.0.15:%d", v.guestPort, wire.GuestPort),
	}
	v.qemu = start(v.owner, v.console, "qemu-system-x86_64", "-accel", "tcg", "-smp", "1", "-m", "3G",
		"-display", "none", "-monitor", "none", "-serial", "stdio", "-no-reboot", "-device", "virtio-rng-pci",
		"-nic", strings.Join(network, ","), "-drive", "if=virtio,format=raw,cache=unsafe,file="+v.disk,
		"-kernel", filepath.Join(prepared, "vmlinuz"), "-initrd", filepath.Join(prepared, "initrd"),
		// With fixed addresses, qemu translates a program once and not at every start.
		"-append", "console=ttyS0 loglevel=4 panic=-1 mitigations=off norandmaps")
	eventually(t, "the machine is up", func() bool {
		v.qemu.requireRunning(t)
		_, err := v.request(http.MethodGet, "/tallies", "")
		return err == nil
	})
}

// cutPower loses whatever the guest's kernel has not written to the disk.
func (v *vm) cutPower() { v.qemu.kill() }

func (v *vm) url(path string) string { return "http://127.0.0.1:" + v.guestPort + path }

// request asks the guest program.
func (v *vm) request(method, path, body string) ([]byte, error) {
	request, err := http.NewRequest(method, v.url(path), strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	response, err := (&http.Client{Timeout: patience}).Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", body, answer)
	}
	return answer, err
}

// sh runs a script on the node, and returns its output.
func (v *vm) sh(t *testing.T, script string) string {
	t.Helper()
	output, err := v.request(http.MethodPost, "/sh", script)
	must(t, err)
	return strings.TrimSpace(string(output))
}

// tallies returns what the witness has counted since the machine was powered on.
func (v *vm) tallies(t *testing.T) map[uint64]wire.Tally {
	t.Helper()
	answer, err := v.request(http.MethodGet, "/tallies", "")
	must(t, err)
	var byRun map[uint64]wire.Tally
	must(t, json.Unmarshal(answer, &byRun))
	return byRun
}
