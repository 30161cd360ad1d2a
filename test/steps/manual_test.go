package steps

import (
	"context"
	"errors"
	"net/netip"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/backendtest"
	"github.com/podenroll/podenroll/proptest"
	"github.com/podenroll/podenroll/replay"
	"github.com/podenroll/podenroll/replay/replaytest"
)

// This file is the code of docs/how-to/write-a-step.md.

// IPSet is what the step acts on: the host's ipset in the daemon, and a map in tests.
type IPSet interface {
	Has(ip netip.Addr) (bool, error)
	Add(ip netip.Addr) error    // succeeds if it is there
	Delete(ip netip.Addr) error // succeeds if it is not
}

// Membership keeps each enrolled pod's IPs in the set.
type Membership struct{ Set IPSet }

func (m Membership) Inspect(_ context.Context, pod backend.StepPod) (backend.Finding, error) {
	finding := backend.Finding{Condition: backend.Current}
	for _, ip := range pod.IPs {
		has, err := m.Set.Has(ip)
		switch {
		case err != nil:
			return backend.Finding{}, err
		case has:
			finding.Owned = true // something is left
		default:
			finding.Condition = backend.Missing // not all is set
		}
	}
	return finding, nil
}

func (m Membership) Ensure(ctx context.Context, pod backend.StepPod) error {
	return changeEach(ctx, "add", pod.IPs, m.Set.Add)
}

func (m Membership) Remove(ctx context.Context, pod backend.StepPod) error {
	return changeEach(ctx, "delete", pod.IPs, m.Set.Delete)
}

func changeEach(ctx context.Context, name string, ips []netip.Addr, change func(netip.Addr) error) error {
	for _, ip := range ips {
		if err := backend.Checkpoint(ctx, name); err != nil {
			return err
		}
		if err := change(ip); err != nil {
			return err
		}
	}
	return nil
}

type mapSet map[netip.Addr]bool

func (s mapSet) Has(ip netip.Addr) (bool, error) { return s[ip], nil }

func (s mapSet) Add(ip netip.Addr) error {
	s[ip] = true
	return nil
}

func (s mapSet) Delete(ip netip.Addr) error {
	delete(s, ip)
	return nil
}

func (s mapSet) count(ips []netip.Addr) (members int) {
	for _, ip := range ips {
		if s[ip] {
			members++
		}
	}
	return members
}

func newKit() backend.StepKit {
	set := mapSet{} // it outlives each daemon
	return backend.StepKit{
		New:         func() backend.Step { return Membership{set} },
		AllSet:      func(pod backend.StepPod) bool { return set.count(pod.IPs) == len(pod.IPs) },
		NothingLeft: func(pod backend.StepPod) bool { return set.count(pod.IPs) == 0 },
		Reboot:      func() { clear(set) },
	}
}

func TestMembership(t *testing.T) {
	steps := map[string]func() backend.StepKit{"ipset": newKit}
	backendtest.RunStep(t, newKit)
	proptest.Check(t, proptest.Config{Steps: steps})
	replaytest.Run(t, "testdata", replay.Options{Steps: steps})
}

func TestTheManualHasThisCode(t *testing.T) {
	page, pageErr := os.ReadFile("../../docs/how-to/write-a-step.md")
	code, codeErr := os.ReadFile("manual_test.go")
	scenario, scenarioErr := os.ReadFile("testdata/half-done.yaml")
	if err := errors.Join(pageErr, codeErr, scenarioErr); err != nil {
		t.Fatal(err)
	}
	blocks := regexp.MustCompile("(?s)```(?:go|yaml)\n(.*?)```").FindAllStringSubmatch(string(page), -1)
	if len(blocks) == 0 {
		t.Error("the page has no code")
	}
	for _, block := range blocks {
		if !strings.Contains(string(code)+string(scenario), block[1]) {
			t.Errorf("this is not under test:\n%s", block[1])
		}
	}
}
