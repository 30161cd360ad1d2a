package main

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/backendtest"
	"github.com/podenroll/podenroll/examples/redirector/internal/dataplane"
	"github.com/podenroll/podenroll/proptest"
)

func rulesKit() backend.StepKit {
	all := &tables{}
	return backend.StepKit{
		New: func() backend.Step { return dataplane.Redirect{Tables: all} },
		AllSet: func(pod backend.StepPod) bool {
			rules, _ := all.get(pod.Sandbox.Cookie)
			return len(rules) == 2
		},
		NothingLeft: func(pod backend.StepPod) bool {
			_, exists := all.get(pod.Sandbox.Cookie)
			return !exists
		},
		Tamper: func(pod backend.StepPod) {
			if rules, _ := all.get(pod.Sandbox.Cookie); len(rules) > 0 {
				all.Store(pod.Sandbox.Cookie, rules[:1])
			}
		},
		SandboxGone: func(pod backend.StepPod) { all.Delete(pod.Sandbox.Cookie) },
	}
}

func setKit() backend.StepKit {
	host := &set{}
	isMember := func(ip netip.Addr) bool {
		_, has := host.members.get(ip)
		return has
	}
	isMissing := func(ip netip.Addr) bool { return ip.Is4() && !isMember(ip) }
	return backend.StepKit{
		New:         func() backend.Step { return dataplane.Membership{Set: host} },
		AllSet:      func(pod backend.StepPod) bool { return !slices.ContainsFunc(pod.IPs, isMissing) },
		NothingLeft: func(pod backend.StepPod) bool { return !slices.ContainsFunc(pod.IPs, isMember) },
		Reboot:      host.members.Clear,
	}
}

func handOverKit() backend.StepKit {
	to := &served{}
	has := func(pod backend.StepPod) bool {
		_, has := to.get(pod.Sandbox.Cookie)
		return has
	}
	return backend.StepKit{
		New:         func() backend.Step { return dataplane.HandOver{Proxy: to} },
		AllSet:      has,
		NothingLeft: func(pod backend.StepPod) bool { return !has(pod) },
		Tamper:      func(pod backend.StepPod) { to.Delete(pod.Sandbox.Cookie) },
		Reboot:      to.Clear,
	}
}

func TestSteps(t *testing.T) {
	kits := map[string]func() backend.StepKit{"rules": rulesKit, "set": setKit, "hand-over": handOverKit}
	for name, newKit := range kits {
		t.Run(name, func(t *testing.T) { backendtest.RunStep(t, newKit) })
	}
	proptest.Check(t, proptest.Config{Steps: kits})
}

type anyNetns struct{ backend.Netns }

func TestABadAnnotationIsNamedAndLeavesTheRules(t *testing.T) {
	all := &tables{}
	step := dataplane.Redirect{Tables: all}
	podWith := func(ports string) backend.StepPod {
		return backend.StepPod{Netns: anyNetns{}, Details: backend.Details{Annotations: map[string]string{dataplane.DirectPorts: ports}}}
	}
	if err := step.Ensure(t.Context(), podWith("22, 9090")); err != nil {
		t.Fatal(err)
	}
	for _, bad := range []string{"ssh", "22,", "65536", "-1", "22 accept; flush ruleset"} {
		if err := step.Ensure(t.Context(), podWith(bad)); err == nil || !strings.Contains(err.Error(), dataplane.DirectPorts) {
			t.Errorf("%q: got %v, want an error that names the annotation", bad, err)
		}
		if finding, err := step.Inspect(t.Context(), podWith(bad)); err != nil || finding.Condition != backend.Outdated {
			t.Errorf("%q: got %+v and %v, want it outdated", bad, finding, err)
		}
	}
	if rules, _ := all.get(0); !slices.Contains(rules, "tcp dport 9090 accept") {
		t.Errorf("the rules are %q", rules)
	}
}
