package cgroup

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func tree(t *testing.T, paths ...string) *Finder {
	root := t.TempDir()
	for _, path := range paths {
		if err := os.MkdirAll(filepath.Join(root, path), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	return &Finder{Root: root}
}

func TestFindKnowsBothDrivers(t *testing.T) {
	for _, path := range []string{
		"kubepods/poda-1",
		"kubepods/burstable/poda-1",
		"kubelet/kubepods/besteffort/poda-1",
		"kubepods.slice/kubepods-poda_1.slice",
		"kubepods.slice/kubepods-burstable.slice/kubepods-burstable-poda_1.slice",
		"kubelet.slice/kubelet-kubepods.slice/kubelet-kubepods-besteffort.slice/kubelet-kubepods-besteffort-poda_1.slice",
	} {
		f := tree(t, path, "system.slice/containerd.service")
		if found, err := f.Find("a-1"); err != nil || found.Path != filepath.Join(f.Root, path) || found.ID == 0 {
			t.Errorf("%s: got %+v and %v", path, found, err)
		}
		if _, err := f.Find("a"); !errors.Is(err, errNotFound) {
			t.Errorf("%s: for another pod, got %v", path, err)
		}
	}
}

func TestFindTakesNoCgroupThatIsMerelyNamedSo(t *testing.T) {
	f := tree(t, "kubepods/podb/container/kubepods/poda", "kubepods/podb/poda", "user.slice/user-1.slice/kubepods/poda")
	for _, uid := range []string{"a", "b/container", "b/..", strings.Repeat("a", 300)} {
		if found, err := f.Find(uid); !errors.Is(err, errNotFound) {
			t.Errorf("%q: got %+v and %v", uid, found, err)
		}
	}
	if _, err := tree(t, "kubepods/poda", "kubepods.slice/kubepods-poda.slice").Find("a"); !errors.Is(err, errNotFound) || !strings.Contains(err.Error(), "both") {
		t.Errorf("with two, got %v", err)
	}
}
