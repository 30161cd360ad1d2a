package main

import (
	"errors"
	"fmt"
	"net/netip"
	"reflect"
	"strings"
	"testing"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/fake"
	"github.com/podenroll/podenroll/backend/kernel"
)

func TestErrorsNameFlagsAndNotFields(t *testing.T) {
	for text, want := range map[string]string{
		"kernel: TC is a program of type XDP: want SchedCLS":               "kernel: --tc is a program of type XDP: want SchedCLS",
		"use Inbound and Outbound, or leave it out with Config.Interfaces": "use --inbound and --outbound, or leave it out with --exclude-interfaces",
		"have ours go first, with TCX or a lower TCPriority":               "have ours go first, with TCX or a lower --tc-priority",
		`the XDP program "Inbound \" Strict" is ahead: use Inbound`:        `the XDP program "Inbound \" Strict" is ahead: use --inbound`,
		`PinPath "/sys/fs/bpf/PinPath": Strictly no`:                       `--pin-path "/sys/fs/bpf/PinPath": Strictly no`,
	} {
		err := reworded(fmt.Errorf("%s%.0w", text, backend.ErrBypassed))
		if err.Error() != want || !errors.Is(err, backend.ErrBypassed) {
			t.Errorf("got %q, want %q with its cause", err, want)
		}
	}
}

func TestEveryFieldOfTheKernelsConfigHasItsFlag(t *testing.T) {
	agent, doctor := newAgentCommand().Flags(), newDoctorCommand().Flags()
	config := reflect.TypeFor[kernel.Config]()
	for i := range config.NumField() {
		name := config.Field(i).Name
		switch name {
		case "SetControl", "ClearControl", "Resolvers", "LoadPlan": // these are code
			continue
		case "Plan", "Steps": // --part and --ip-map make these
			continue
		case "XDP", "TC":
			name += " is a program"
		case "Interfaces", "Observe":
			name = "Config." + name
		}
		flag := strings.TrimPrefix(strings.Fields(withFlags(name))[0], "--")
		if agent.Lookup(flag) == nil && doctor.Lookup(flag) == nil {
			t.Errorf("%s becomes %q, which is no flag", name, flag)
		}
	}
}

func TestRemediesInReportsNameFlags(t *testing.T) {
	node := fake.NewKernel()
	daemon, _ := node.Start("v1")
	pod := backend.Pod{UID: "a", IPs: []netip.Addr{netip.MustParseAddr("10.0.0.1")}}
	pod.NetnsPath, _ = node.CreateSandbox(pod.UID, pod.IPs, 1)
	sandbox, err := daemon.Resolve(t.Context(), pod)
	if err := errors.Join(err, node.SetBypassed(pod.UID, backend.XDP, "use Inbound")); err != nil {
		t.Fatal(err)
	}
	agents := rewordedSession{backend.FromBackend(daemon).Open(backend.Target{UID: pod.UID})}
	defer agents.Close()
	if err := agents.Attach(t.Context(), sandbox, "xdp"); !strings.HasSuffix(fmt.Sprint(err), "use --inbound") {
		t.Errorf("Attach: %v", err)
	}
	reworded, _ := agents.Inspect(t.Context(), sandbox)
	original, _ := daemon.Inspect(t.Context(), pod.UID, sandbox)
	if reworded.Hooks[0].Cause != "use --inbound" || original.Hooks[0].Cause != "use Inbound" {
		t.Errorf("the agent sees %+v, and its backend %+v", reworded.Hooks[0], original.Hooks[0])
	}
}
