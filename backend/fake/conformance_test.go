package fake_test

import (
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
