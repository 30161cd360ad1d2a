package kernel_test

import (
	"errors"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel"
	"github.com/podenroll/podenroll/internal/testnet"
)

// BenchmarkNode has 250 pods that were found through /proc. Verify is what the
// state machine does for each in every verify interval, and Miss is the search
// for a pod that has no sandbox.
func BenchmarkNode(b *testing.B) {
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
	dataplane, err := kernel.New(kernel.Config{
		PinPath: filepath.Join(node.BPFFS, "daemon"), XDP: programs.XDP, TC: programs.TC, ControlMap: control,
		Resolvers: []kernel.Resolver{kernel.FromPath(), kernel.FromProc(""), kernel.FromNetnsDirs(node.NetnsDir)},
	})
	must(err)
	defer dataplane.Close()
	for _, p := range pods {
		must(enroll(b.Context(), dataplane, pathless(p)))
	}

	b.Run("Verify", func(b *testing.B) {
		measure(b, func(i int) {
			p := pods[i%len(pods)]
			sandbox, err := dataplane.Resolve(b.Context(), pathless(p))
			report, failed := dataplane.Inspect(b.Context(), p.UID, sandbox)
			if err != nil || !report.Enforced() {
				b.Fatal(err, failed, report)
			}
		})
	})
	b.Run("VerifyInASession", func(b *testing.B) {
		measure(b, func(i int) {
			p := pods[i%len(pods)]
			session := dataplane.Open(backend.Target{UID: p.UID})
			defer session.Close()
			sandbox, err := session.Resolve(b.Context(), pathless(p))
			report, failed := session.Inspect(b.Context(), sandbox)
			if err != nil || !report.Enforced() {
				b.Fatal(err, failed, report)
			}
		})
	})
	b.Run("Miss", func(b *testing.B) {
		uid, ips := newIdentity()
		measure(b, func(int) {
			if _, err := dataplane.Resolve(b.Context(), backend.Pod{UID: uid, IPs: ips}); !errors.Is(err, backend.ErrNoSandbox) {
				b.Fatal(err)
			}
		})
	})
}

// measure reports the processor time of all threads, beside the elapsed time.
func measure(b *testing.B, step func(i int)) {
	cpu := func() float64 {
		var usage unix.Rusage
		if err := unix.Getrusage(unix.RUSAGE_SELF, &usage); err != nil {
			b.Fatal(err)
		}
		return float64(usage.Utime.Nano() + usage.Stime.Nano())
	}
	b.ReportAllocs()
	before := cpu()
	for i := 0; b.Loop(); i++ {
		step(i)
	}
	b.ReportMetric((cpu()-before)/float64(b.N), "cpu-ns/op")
}
