// Package dataplane loads a program and a map for each group of pods. A group is all pods
// with the same open ports.
package dataplane

//go:generate sh ../../../authz/bpf/build.sh bpf/policy.c

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/cilium/ebpf"
)

//go:embed bpf/policy.o
var object []byte

// Group names the group with these open ports, such as "[80,443]". The name tells all that its
// program does, so a loaded one never goes out of date: a pod whose ports change, changes group.
func Group(ports []uint16) string {
	sorted := append([]uint16{}, ports...)
	slices.Sort(sorted)
	name, _ := json.Marshal(slices.Compact(sorted)) // numbers cannot fail
	return string(name)
}

// Programs has the loaded programs, by group. It is not safe for concurrent use.
type Programs map[string]*ebpf.Program

// Load returns a group's program, which it loads if need be.
func (p Programs) Load(group string) (*ebpf.Program, error) {
	if program := p[group]; program != nil {
		return program, nil
	}
	var ports []uint16
	if err := json.Unmarshal([]byte(group), &ports); err != nil {
		return nil, fmt.Errorf("%q is no group: %w", group, err)
	}
	spec, err := ebpf.LoadCollectionSpecFromReader(bytes.NewReader(object))
	if err != nil {
		return nil, err
	}
	open := spec.Maps["open_ports"]
	open.MaxEntries = max(1, uint32(len(ports)))
	for _, port := range ports {
		open.Contents = append(open.Contents, ebpf.MapKV{Key: port, Value: uint8(1)})
	}
	var loaded struct {
		In *ebpf.Program `ebpf:"policy_in"`
	}
	if err := spec.LoadAndAssign(&loaded, nil); err != nil {
		return nil, fmt.Errorf("load the program of the group %s: %w", group, err)
	}
	p[group] = loaded.In
	return loaded.In, nil
}

// Take forgets a group's program, and returns it or nil. Once closed, it goes on running where it is attached.
func (p Programs) Take(group string) *ebpf.Program {
	program := p[group]
	delete(p, group)
	return program
}

// Close unloads all.
func (p Programs) Close() (err error) {
	for group := range p {
		err = errors.Join(err, p.Take(group).Close())
	}
	return err
}
