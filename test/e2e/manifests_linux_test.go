package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/yaml"
)

// tolerateMissingPlugins is the annotation that docs/reference/gate-nri.md has containerd heed.
const tolerateMissingPlugins = "tolerate-missing-nri-plugins.noderesource.dev"

func deployFile(name string) string { return filepath.Join("../../examples/deploy", name) }

// readManifest decodes a file with one object, and refuses a field that it does not know.
func readManifest[T any](t *testing.T, name string) (object T) {
	t.Helper()
	text, err := os.ReadFile(deployFile(name))
	must(t, err)
	must(t, yaml.UnmarshalStrict(text, &object))
	return object
}

// hostFolders returns the host's folders that a pod mounts. Each must have the same path
// in the container, where the flags' defaults and the runtime's paths lead.
func hostFolders(t *testing.T, spec corev1.PodSpec) (folders []string) {
	for _, mount := range spec.Containers[0].VolumeMounts {
		i := slices.IndexFunc(spec.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name })
		if i < 0 || spec.Volumes[i].HostPath.Path != mount.MountPath {
			t.Errorf("%s is not that folder of the host", mount.MountPath)
		}
		folders = append(folders, mount.MountPath)
	}
	return folders
}

const recordingsFolder = "/var/log/podenroll"

func TestTheDaemonSetsDifferOnlyInTheirGate(t *testing.T) {
	var rest []appsv1.DaemonSet
	for _, gate := range []struct {
		file, flag string
		folders    []string
	}{
		{"daemonset.yaml", "--gate=cni", []string{"/opt/cni/bin", "/etc/cni/net.d", "/run/podenroll"}},
		{"daemonset-nri.yaml", "--gate=nri", []string{"/var/run/nri"}},
	} {
		set := readManifest[appsv1.DaemonSet](t, gate.file)
		pod := &set.Spec.Template
		agent := &pod.Spec.Containers[0]
		if !slices.Contains(agent.Args, gate.flag) {
			t.Errorf("%s lacks %s", gate.file, gate.flag)
		}
		common := []string{"/sys/fs/bpf", "/var/run/netns", recordingsFolder}
		if !slices.Contains(agent.Args, "--record-dir="+recordingsFolder) {
			t.Errorf("%s keeps no recordings", gate.file)
		}
		if diff := cmp.Diff(slices.Concat(common, gate.folders), hostFolders(t, pod.Spec)); diff != "" {
			t.Fatalf("%s mounts (-want +got):\n%s", gate.file, diff)
		}
		agent.Args = slices.DeleteFunc(agent.Args, func(arg string) bool { return arg == gate.flag })
		agent.VolumeMounts = agent.VolumeMounts[:len(common)]
		pod.Spec.Volumes = pod.Spec.Volumes[:len(common)]
		delete(pod.Annotations, tolerateMissingPlugins)
		if len(pod.Annotations) == 0 {
			pod.Annotations = nil
		}
		rest = append(rest, set)
	}
	if diff := cmp.Diff(rest[0], rest[1]); diff != "" {
		t.Errorf("(-cni +nri):\n%s", diff)
	}
}

func TestTheUninstallJobReachesWhatTheAgentLeaves(t *testing.T) {
	agent := readManifest[appsv1.DaemonSet](t, "daemonset.yaml").Spec.Template.Spec
	job := readManifest[batchv1.Job](t, "uninstall.yaml").Spec.Template.Spec
	// The recordings stay, like any log.
	toClean := slices.DeleteFunc(hostFolders(t, agent), func(folder string) bool { return folder == recordingsFolder })
	if diff := cmp.Diff(toClean, hostFolders(t, job)); diff != "" {
		t.Errorf("(-agent +job):\n%s", diff)
	}
}

func TestNoGateHoldsItsOwnPods(t *testing.T) {
	cni := readManifest[appsv1.DaemonSet](t, "daemonset.yaml").Spec.Template
	nri := readManifest[appsv1.DaemonSet](t, "daemonset-nri.yaml").Spec.Template
	job := readManifest[batchv1.Job](t, "uninstall.yaml").Spec.Template
	if !cni.Spec.HostNetwork || !job.Spec.HostNetwork {
		t.Error("a pod with a network of its own would wait for the agent at the CNI gate")
	}
	if nri.Annotations[tolerateMissingPlugins] != "true" || job.Annotations[tolerateMissingPlugins] != "true" {
		t.Error("a pod without the annotation would wait for the agent under required_plugins")
	}
}
