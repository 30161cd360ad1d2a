package main

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/podenroll/podenroll/backend/kernel"
)

func dataplaneFrom(t *testing.T, flags string) *dataplaneOptions {
	t.Helper()
	o, cmd := &dataplaneOptions{}, &cobra.Command{}
	o.addFlags(cmd)
	if err := cmd.ParseFlags(strings.Fields(flags)); err != nil {
		t.Fatal(err)
	}
	return o
}

func TestDataplaneFlagsReachTheBackend(t *testing.T) {
	o := dataplaneFrom(t, `--object=Path --inbound=Inbound --outbound=Outbound --xdp=XDP --tc=TC --control-map=ControlMap
		--tc-peer-egress=TCPeerEgress --tc-pod-ingress=TCPodIngress --tc-pod-egress=TCPodEgress
		--xdp-mode=generic --xdp-reattach --xdp-netlink --tc-mode=cls_bpf --tc-priority=7 --tcx-last --strict --userspace-stack`)
	object := reflect.ValueOf(o.object)
	for i := range object.NumField() {
		if name := object.Type().Field(i).Name; object.Field(i).String() != name {
			t.Errorf("Object.%s is %q", name, object.Field(i))
		}
	}
	base := kernel.Config{PinPath: "/pins"}
	want := kernel.Config{PinPath: "/pins", XDPMode: kernel.XDPGeneric, XDPReattach: true, XDPNetlink: true, TCMode: kernel.TCClsBPF, TCPriority: 7, TCXLast: true, Strict: true, UserspaceStack: true}
	if got := o.addTo(base); !reflect.DeepEqual(got, want) {
		t.Errorf("with every flag: %+v", got)
	}
	want = kernel.Config{PinPath: "/pins", XDPMode: kernel.XDPAuto, TCMode: kernel.TCAuto, TCPriority: 1}
	if got := dataplaneFrom(t, "").addTo(base); !reflect.DeepEqual(got, want) {
		t.Errorf("the defaults: %+v", got)
	}
}

func TestPartsKeepTheOrderOfTheirFlags(t *testing.T) {
	parts, err := parseParts(dataplaneFrom(t, "--part=b=cgroup:c --part=a=outbound:o,inbound:i").parts)
	if want := []kernel.ObjectPart{{Name: "b", Cgroup: "c"}, {Name: "a", Inbound: "i", Outbound: "o"}}; err != nil || !slices.Equal(parts, want) {
		t.Errorf("the parts are %+v, and the error %v", parts, err)
	}
}

func TestTheChoiceOfInterfaces(t *testing.T) {
	inPod := []kernel.Interface{
		{Name: "lo", Up: true, Loopback: true},
		{Name: "eth0", Up: true, HostPeer: true},
		{Name: "eth1", HostPeer: true},
		{Name: "net1", Up: true, Kind: "macvlan"},
		{Name: "docker0", Up: true, Kind: "bridge", Inside: true},
	}
	for flags, want := range map[string][]string{
		"--interfaces=*":                           {"eth0", "net1", "docker0"},
		"--interfaces=eth*":                        {"eth0"},
		"--interfaces=eth":                         nil,
		"--interfaces=lo,net[0-9]":                 {"lo", "net1"},
		"--interfaces=eth0 --interfaces=net1":      {"eth0", "net1"},
		"--exclude-interfaces=net?":                {"eth0"},
		"--interfaces=* --exclude-interfaces=eth0": {"net1", "docker0"},
	} {
		chooses := dataplaneFrom(t, flags).addTo(kernel.Config{}).Interfaces
		var got []string
		for _, i := range inPod {
			if chooses(i) {
				got = append(got, i.Name)
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s chooses %q, want %q", flags, got, want)
		}
	}
}
