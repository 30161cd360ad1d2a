package main

import (
	"context"
	"net/netip"
	"sync"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/examples/redirector/internal/proxy"
)

// store is a map that a daemon and a test can share.
type store[K comparable, V any] struct{ sync.Map }

func (s *store[K, V]) get(key K) (value V, has bool) {
	stored, _ := s.Load(key)
	value, has = stored.(V)
	return value, has
}

// tables stands in for the rules in each sandbox.
type tables struct{ store[uint64, []string] }

func (t *tables) Rules(_ context.Context, pod backend.StepPod) ([]string, bool, error) {
	rules, exists := t.get(pod.Sandbox.Cookie)
	return rules, exists, nil
}

func (t *tables) Replace(_ context.Context, pod backend.StepPod, rules []string) error {
	if len(rules) == 0 {
		t.Delete(pod.Sandbox.Cookie)
	} else {
		t.Store(pod.Sandbox.Cookie, rules)
	}
	return nil
}

// set stands in for the host's.
type set struct{ members store[netip.Addr, bool] }

func (s *set) Has(_ context.Context, ip netip.Addr) (bool, error) {
	_, has := s.members.get(ip)
	return has, nil
}

func (s *set) Add(_ context.Context, ip netip.Addr) error {
	s.members.Store(ip, true)
	return nil
}

func (s *set) Delete(_ context.Context, ip netip.Addr) error {
	s.members.Delete(ip)
	return nil
}

// served stands in for the proxy.
type served struct{ store[uint64, proxy.Sandbox] }

func (s *served) Has(_ context.Context, sandbox proxy.Sandbox) (bool, error) {
	_, has := s.get(sandbox.Cookie)
	return has, nil
}

func (s *served) Add(_ context.Context, sandbox proxy.Sandbox, _ int) error {
	s.Store(sandbox.Cookie, sandbox)
	return nil
}

func (s *served) Remove(_ context.Context, sandbox proxy.Sandbox) error {
	s.Delete(sandbox.Cookie)
	return nil
}
