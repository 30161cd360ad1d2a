package e2e

import (
	"errors"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"
)

const partsObject = "testdata/parts.o"

func testNamedParts(n *node) {
	const object, part = "--object=" + partsObject, "--part=extra=inbound:next_in,outbound:next_out,cgroup:may_connect"
	web := n.runPod("web")
	n.launchAgent(object, "--part=extra=inbound:authz_in").wantExit(2, `the part "extra": "authz_in" is a program of type XDP`)
	n.launchAgent(object, "--ip-map=enrolled").wantExit(2, `--ip-map "enrolled" is a map of type Hash with keys of 8 bytes`)

	agent := n.startAgent(object, part, "--ip-map=by_ip")
	n.awaitEnrolled(web)
	shown := n.podenroll("status", "web")
	if web.passing(nextIn, nextOut) != 0 || !strings.Contains(shown, "ip-map current, tc current, extra current") {
		n.Errorf("%d flows pass that the part denies; the status is:\n%s", web.passing(nextIn, nextOut), shown)
	}
	if !strings.Contains(shown, ebpf.AttachCGroupInet4Connect.String()) {
		n.Errorf("the cgroup program is not on the hook of its section:\n%s", shown)
	}
	if keys := n.keysOfIPMap(); !slices.Equal(keys, []netip.Addr{n.lastIP}) {
		n.Errorf("the map has %v, want %v", keys, n.lastIP)
	}
	doctor := n.cluster.agent
	doctor.Args = []string{"doctor"}
	n.runContainer(doctor).awaitOutput("no way round the programs is known")

	agent.stop(unix.SIGKILL)
	agent = n.startAgent(object)
	if s := n.status(web); !web.enforced() || web.passing(nextIn, nextOut) != 2 || s.Error != "" || len(s.NamedParts) > 0 {
		n.Errorf("without the flags, the pod has the programs %v, and is %+v", web.programs(), s)
	}

	agent.stop(unix.SIGKILL)
	n.startAgent(object, part, "--ip-map=by_ip").stop(unix.SIGTERM)
	before := len(web.programs())
	n.runContainer(n.cluster.cleaning).wantExit(0, "Nothing is left")
	if _, err := os.Stat(n.pinPath()); before != 4 || len(web.programs()) > 0 || !errors.Is(err, fs.ErrNotExist) {
		n.Errorf("of %d programs, the uninstall has left %v; the pin folder gives %v", before, web.programs(), err)
	}
}

// keysOfIPMap reads parts.o's map by_ip, which is pinned by name.
func (n *node) keysOfIPMap() (keys []netip.Addr) {
	m, err := ebpf.LoadPinnedMap(filepath.Join(n.pinPath(), "maps", "by_ip"), nil)
	must(n.T, err)
	defer m.Close()
	var key [4]byte
	var value uint32
	entries := m.Iterate()
	for entries.Next(&key, &value) {
		keys = append(keys, netip.AddrFrom4(key))
	}
	must(n.T, entries.Err())
	return keys
}
