package kernel_test

import (
	"testing"

	"golang.org/x/sys/unix"

	"github.com/podenroll/podenroll/backend/kernel/internal/rtnl"
)

func TestNetlinkErrorHasTheKernelsExplanation(t *testing.T) {
	r := newRig(t)
	noQdisc := rtnl.TCHook{Index: r.pod(1).Veths[0].Peer}
	route, err := rtnl.Dial()
	r.must(err)
	defer route.Close()
	filter := rtnl.Filter{Priority: 1, Protocol: rtnl.AllProtocols, Handle: 1}
	first := route.AddFilter(noQdisc, filter, r.programs.TC.FD())
	r.wantError(first, unix.EINVAL, "write the cls_bpf filter: invalid argument: ", "Qdisc")
	if again := route.AddFilter(noQdisc, filter, r.programs.TC.FD()); again == nil || again.Error() != first.Error() {
		t.Errorf("one failure has two texts: %q and %q", first, again)
	}
}
