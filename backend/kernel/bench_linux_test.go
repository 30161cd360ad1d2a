package kernel_test

import (
	"errors"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/podenroll/podenroll/backend/kernel"
	"github.com/podenroll/podenroll/internal/testnet"
)

// BenchmarkVerify measures what the state machine does for each pod in every
// verify interval, with 250 pods that were found through /proc.
func BenchmarkVerify(b *testing.B) {
	testnet.Require(b)
	must := func(err error) {
		b.Helper()
		if err != nil {
			b.Fatal(err)
		}
	}
	node, err := testnet.NewNode()
	must(err)
	programs, err1 := testnet.LoadPrograms()
	control, err2 := testnet.NewControlMap(250)
	defer func() { must(errors.Join(node.Close(), programs.Close(), control.Close())) }()
	must(errors.Join(err1, err2))
	pods := make([]*testnet.Pod, 250)
	for i := range pods {
		uid, ips := newIdentity()
		pods[i], err = node.NewPod(uid, ips, 1)
		must(err)
		_, err = pods[i].StartProcess()
		must(err)
	}
	dataplane, err := kernel.New(kernel.Config{PinPath: filepath.Join(node.BPFFS, "daemon"), XDP: programs.XDP, TC: programs.TC, ControlMap: control})
	must(err)
	defer dataplane.Close()
	for _, p := range pods {
		must(enroll(b.Context(), dataplane, pathless(p)))
	}
	cpu := func() float64 {
		var usage unix.Rusage
		must(unix.Getrusage(unix.RUSAGE_SELF, &usage))
		return float64(usage.Utime.Nano() + usage.Stime.Nano())
	}
	b.ReportAllocs()
	before := cpu()
	for i := 0; b.Loop(); i++ {
		p := pods[i%len(pods)]
		sandbox, err := dataplane.Resolve(b.Context(), pathless(p))
		report, failed := dataplane.Inspect(b.Context(), p.UID, sandbox)
		if err != nil || !report.Enforced() {
			b.Fatal(err, failed, report)
		}
	}
	b.ReportMetric((cpu()-before)/float64(b.N), "cpu-ns/op")
}
