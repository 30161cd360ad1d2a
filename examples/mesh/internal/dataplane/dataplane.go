// Package dataplane loads the mesh's programs, and knows the layout of their maps.
package dataplane

//go:generate sh ../../../authz/bpf/build.sh bpf/mesh.c

import (
	"bytes"
	"crypto/sha256"
	_ "embed"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"os"

	"github.com/cilium/ebpf"
)

//go:embed bpf/mesh.o
var object []byte

// Programs is bpf/mesh.c, loaded.
type Programs struct {
	In  *ebpf.Program `ebpf:"mesh_in"`
	Out *ebpf.Program `ebpf:"mesh_out"`
	// Stages has the programs that In calls.
	Stages *ebpf.Map `ebpf:"stages"`
	// ByAddress and ByCookie lead from an [Address] and from a [Cookie] to an [Identity].
	ByAddress *ebpf.Map `ebpf:"by_address"`
	ByCookie  *ebpf.Map `ebpf:"by_cookie"`
}

// Load loads the programs. Their hash maps are kept in a folder on a bpffs, for the next daemon.
func Load(folder string) (*Programs, error) {
	spec, err := ebpf.LoadCollectionSpecFromReader(bytes.NewReader(object))
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return nil, err
	}
	// The kernel swaps only programs of one attach type, and package ebpf's default has changed.
	for _, program := range spec.Programs {
		if program.Type == ebpf.XDP {
			program.AttachType = ebpf.AttachXDP
		}
	}
	var p Programs
	if err := spec.LoadAndAssign(&p, &ebpf.CollectionOptions{Maps: ebpf.MapOptions{PinPath: folder}}); err != nil {
		return nil, fmt.Errorf("load the mesh's programs: %w", err)
	}
	return &p, nil
}

// Close closes the descriptors. What is attached or pinned stays.
func (p *Programs) Close() error {
	return errors.Join(p.In.Close(), p.Out.Close(), p.Stages.Close(), p.ByAddress.Close(), p.ByCookie.Close())
}

// Address returns an IP as the maps have it.
func Address(ip netip.Addr) []byte {
	address := ip.As16()
	return address[:]
}

// Cookie returns a network namespace's cookie as the maps have it.
func Cookie(cookie uint64) []byte { return binary.NativeEndian.AppendUint64(nil, cookie) }

// Identity returns what the pods of one Kubernetes namespace share.
func Identity(namespace string) []byte {
	sum := sha256.Sum256([]byte(namespace))
	return sum[:16]
}
