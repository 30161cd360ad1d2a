package fake_test

import (
	"context"
	"errors"
	"net/netip"
	"testing"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/backendtest"
	"github.com/podenroll/podenroll/backend/fake"
)

func TestConformance(t *testing.T) {
	backendtest.Run(t, func(*testing.T) backend.World { return fake.NewKernel() })
}

func TestConformanceWithOpaqueControl(t *testing.T) {
	backendtest.Run(t, func(*testing.T) backend.World {
		k := fake.NewKernel()
		k.UseOpaqueControl()
		return k
	})
}

func TestConformanceInOtherModes(t *testing.T) {
	backendtest.Run(t, func(*testing.T) backend.World {
		k := fake.NewKernel()
		k.Configure(fake.Config{GenericXDP: true, ClsBPF: true, EndsChain: true})
		return k
	})
}

func TestConformanceWithOneHook(t *testing.T) {
	for _, part := range []backend.Part{backend.XDP, backend.TC} {
		t.Run("without "+part.String(), func(t *testing.T) {
			backendtest.Run(t, func(*testing.T) backend.World {
				k := fake.NewKernel()
				k.LeaveOut(part)
				return k
			})
		})
	}
}

func TestLostPins(t *testing.T) {
	parts := []backend.Part{backend.Control, backend.XDP, backend.TC}
	for _, c := range []struct {
		lose  func(*fake.Kernel)
		hooks backend.Finding
	}{
		{(*fake.Kernel).WipePins, backend.Finding{}},
		{(*fake.Kernel).HidePins, backend.Finding{Condition: backend.Outdated, Owned: true}},
	} {
		k := fake.NewKernel()
		daemon, _ := k.Start("v1")
		pod := backend.Pod{UID: "a", IPs: []netip.Addr{netip.MustParseAddr("10.0.0.1")}}
		pod.NetnsPath, _ = k.CreateSandbox(pod.UID, pod.IPs, 1)
		sandbox, _ := daemon.Resolve(t.Context(), pod)
		each := func(call func(context.Context, string, backend.Sandbox, backend.Part) error) backend.Truth {
			for _, part := range parts {
				if err := call(t.Context(), pod.UID, sandbox, part); err != nil {
					t.Fatal(err)
				}
			}
			truth, _ := k.Truth(pod.UID)
			return truth
		}
		each(daemon.Attach)
		c.lose(k)
		daemon, _ = k.Start("v2")
		want := [3]backend.Finding{{Condition: backend.Outdated, Owned: true}, c.hooks, c.hooks}
		if report, _ := daemon.Inspect(t.Context(), pod.UID, sandbox); report.Parts != want {
			t.Errorf("found %+v, want %+v", report.Parts, want)
		}
		if truth := each(daemon.Attach); truth.XDP.Current != 1 || truth.TC.Current != 1 {
			t.Errorf("after the repair: %+v", truth)
		}
		c.lose(k)
		if truth := each(daemon.Detach); !truth.Clean {
			t.Errorf("after the teardown: %+v", truth)
		}
	}
}

func TestLimitControlMap(t *testing.T) {
	k := fake.NewKernel()
	k.LimitControlMap(1)
	daemon, _ := k.Start("v1")
	set := func(uid, ip string) error {
		pod := backend.Pod{UID: uid, IPs: []netip.Addr{netip.MustParseAddr(ip)}}
		pod.NetnsPath, _ = k.CreateSandbox(uid, pod.IPs, 1)
		sandbox, err := daemon.Resolve(t.Context(), pod)
		return errors.Join(err, daemon.Attach(t.Context(), uid, sandbox, backend.Control))
	}
	if err := set("a", "10.0.0.1"); err != nil {
		t.Fatal(err)
	}
	if err := set("b", "10.0.0.2"); !errors.Is(err, backend.ErrMapFull) {
		t.Fatalf("the second pod got %v, want %v", err, backend.ErrMapFull)
	}
	if err := set("a", "10.0.0.3"); err != nil {
		t.Fatalf("a new sandbox should take its predecessor's room: %v", err)
	}
}
