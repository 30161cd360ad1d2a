package discover

import (
	"slices"
	"strings"
	"testing"
)

const (
	someUID    = "2c48913c-b29f-11e7-9350-020968147796"
	systemdUID = "2c48913c_b29f_11e7_9350_020968147796"
	staticUID  = "0d3a1b6f9c2e4d5a8b7c6d5e4f3a2b1c"
	innerUID   = "ffffffff-b29f-11e7-9350-020968147796"
	container  = "9bca8d63d5fa610783847915bcff0ecac1273e5b4bed3f6fa1b07350e0135961"
	burstable  = "/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod" + systemdUID + ".slice"
)

var cgroupFiles = map[string]struct {
	text string
	want []string
}{
	"v2 cgroupfs":            {"0::/kubepods/burstable/pod" + someUID + "/" + container + "\n", []string{someUID}},
	"v2 cgroupfs guaranteed": {"0::/kubepods/pod" + someUID + "/" + container, []string{someUID}},
	"v1": {
		"12:pids:/kubepods/besteffort/pod" + someUID + "/" + container + "\n3:cpu,cpuacct:/kubepods/besteffort/pod" + someUID + "/" + container +
			"\n2:rdma:/\n0::/system.slice/containerd.service\n", []string{someUID},
	},
	"containerd":          {"0::" + burstable + "/cri-containerd-" + container + ".scope\n", []string{someUID}},
	"containerd's colons": {"4:memory:/system.slice/containerd.service/kubepods-burstable-pod" + systemdUID + ".slice:cri-containerd:" + container, []string{someUID}},
	"CRI-O":               {"0::" + burstable + "/crio-" + container + ".scope/container\n", []string{someUID}},
	"CRI-O's monitor":     {"0::" + burstable + "/crio-conmon-" + container + ".scope\n", []string{someUID}},
	"CRI-O cgroupfs":      {"0::/kubepods/pod" + someUID + "/crio-" + container, []string{someUID}},
	"Docker":              {"1:name=systemd:" + burstable + "/docker-" + container + ".scope\n", []string{someUID}},
	"systemd guaranteed":  {"0::/kubepods.slice/kubepods-pod" + systemdUID + ".slice/crio-" + container + ".scope", []string{someUID}},
	"kind":                {"0::/kubelet.slice/kubelet-kubepods.slice/kubelet-kubepods-pod" + systemdUID + ".slice/x.scope", []string{someUID}},
	"cgroup namespace":    {"0::/../../pod" + someUID + "/" + container, []string{someUID}},
	"cgroup namespace, systemd": {
		"0::/../../../kubepods-besteffort.slice/kubepods-besteffort-pod" + systemdUID + ".slice/cri-containerd-" + container + ".scope", []string{someUID},
	},
	"static pod":          {"0::/kubepods/burstable/pod" + staticUID + "/" + container, []string{staticUID}},
	"static pod, systemd": {"0::/kubepods.slice/kubepods-pod" + staticUID + ".slice/x.scope", []string{staticUID}},
	"cluster in a pod":    {"0::/kubepods/pod" + someUID + "/x/kubepods/pod" + innerUID + "/y", []string{someUID, innerUID}},

	"empty":          {"", nil},
	"root":           {"0::/\n", nil},
	"host service":   {"0::/system.slice/kubelet.service\n", nil},
	"only QoS":       {"0::/kubepods.slice/kubepods-burstable.slice\n", nil},
	"podman":         {"0::/machine.slice/libpod-" + container + ".scope\n1:cpu:/podruntime/kubelet", nil},
	"cut short":      {"0::/kubepods/pod" + someUID[:35], nil},
	"misplaced dash": {"0::/kubepods/pod-" + someUID[1:], nil},
}

func TestPodsInCgroups(t *testing.T) {
	for name, file := range cgroupFiles {
		if got := podsInCgroups([]byte(file.text)); !slices.Equal(got, file.want) {
			t.Errorf("%s: got %q, want %q", name, got, file.want)
		}
	}
}

func FuzzPodsInCgroups(f *testing.F) {
	for _, file := range cgroupFiles {
		f.Add(file.text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		uids := podsInCgroups([]byte(text))
		for i, uid := range uids {
			if !isPodUID(uid) || slices.Index(uids, uid) != i || !strings.Contains(strings.ReplaceAll(text, "_", "-"), "pod"+uid) {
				t.Fatalf("%q is malformed, repeated or made up", uid)
			}
		}
		// Nothing that a pod names below its own cgroup can take its place.
		if got := podsInCgroups([]byte("0::" + burstable + "/" + text)); len(got) == 0 || got[0] != someUID {
			t.Fatalf("below a pod's cgroup, the text gives %q", got)
		}
	})
}
