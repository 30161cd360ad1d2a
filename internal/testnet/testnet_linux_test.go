package testnet

import (
	"errors"
	"net"
	"os"
	"strconv"
	"testing"
)

func TestMain(m *testing.M) { Main(m) }

func TestIsolatedFromTheParent(t *testing.T) {
	Require(t)
	// The parent's view of /proc shows its interfaces and mounts to anyone.
	for _, file := range []string{"/net/dev", "/mountinfo"} {
		ours, err1 := os.ReadFile("/proc/self" + file)
		theirs, err2 := os.ReadFile("/proc/" + strconv.Itoa(os.Getppid()) + file)
		if err := errors.Join(err1, err2); err != nil || string(ours) == string(theirs) {
			t.Errorf("%s is the parent's: %v", file, err)
		}
	}
}

func TestCloseLeavesNothing(t *testing.T) {
	Require(t)
	mounts := func() string {
		text, _ := os.ReadFile("/proc/self/mounts")
		return string(text)
	}
	before, _ := net.Interfaces()
	mountsBefore := mounts()
	node, err := NewNode()
	if err != nil {
		t.Fatal(err)
	}
	pod, err := node.NewPod("00000000-0000-4000-8000-000000000001", nil, 2)
	if err == nil {
		_, err = pod.StartProcess()
	}
	if err := errors.Join(err, node.MountBPFFS(), node.Close()); err != nil {
		t.Fatal(err)
	}
	if after, _ := net.Interfaces(); len(after) != len(before) || mounts() != mountsBefore {
		t.Errorf("left behind: the interfaces %v and the mounts\n%s", after, mounts())
	}
	for _, dir := range []string{node.cgroups, node.dir} {
		if _, err := os.Stat(dir); dir == "" || !errors.Is(err, os.ErrNotExist) {
			t.Errorf("%q is left: %v", dir, err)
		}
	}
}

func TestProbeFailsWithoutPrograms(t *testing.T) {
	Require(t)
	world, err := NewWorld(Options{})
	if err != nil {
		t.Fatal(err)
	}
	_, err1 := world.Start("v1")
	_, err2 := world.CreateSandbox("a", nil, 1)
	seen, err3 := world.Probe("a")
	if err := errors.Join(err1, err2, err3, world.Close()); seen || err != nil {
		t.Errorf("Probe returned %t and %v", seen, err)
	}
}
