package fake_test

import (
	"errors"
	"net/netip"
	"testing"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/fake"
)

// withEnrolledPod returns a kernel on which the pod "a" has both programs.
func withEnrolledPod(t *testing.T, config fake.Config) *fake.Kernel {
	t.Helper()
	k := fake.NewKernel()
	k.Configure(config)
	daemon, _ := k.Start("v1")
	pod := backend.Pod{UID: "a", IPs: []netip.Addr{netip.MustParseAddr("10.0.0.1")}}
	pod.NetnsPath, _ = k.CreateSandbox(pod.UID, pod.IPs, 1)
	sandbox, err := daemon.Resolve(t.Context(), pod)
	for _, part := range []backend.Part{backend.XDP, backend.TC} {
		err = errors.Join(err, daemon.Attach(t.Context(), pod.UID, sandbox, part))
	}
	if err != nil {
		t.Fatal(err)
	}
	return k
}

func TestProbesMissABypassedHook(t *testing.T) {
	k := withEnrolledPod(t, fake.Config{})
	for _, part := range []backend.Part{backend.XDP, backend.TC} {
		for _, cause := range []string{"a shaper", ""} {
			err := k.SetBypassed("a", part, cause)
			if seen, _ := k.Probe("a"); err != nil || seen != (cause == "") {
				t.Errorf("%v with the cause %q: seen is %t, and the error %v", part, cause, seen, err)
			}
		}
	}
	if k.SetBypassed("a", backend.Control, "x") == nil || !errors.Is(k.SetBypassed("b", backend.TC, "x"), backend.ErrNoSandbox) {
		t.Error("what has no hook was bypassed")
	}
}

func TestOnlyFiltersOutliveThePins(t *testing.T) {
	for want, config := range []fake.Config{{}, {ClsBPF: true}} {
		k := withEnrolledPod(t, config)
		k.WipePins()
		if truth, _ := k.Truth("a"); truth.TC.Covered != want || truth.XDP.Covered != 0 {
			t.Errorf("with %+v: %+v", config, truth)
		}
	}
}
