package kernel_test

import (
	"testing"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/backendtest"
	"github.com/podenroll/podenroll/internal/testnet"
)

func TestConformance(t *testing.T) {
	testnet.Require(t)
	for name, opts := range map[string]testnet.Options{
		"default":                      {},
		"cls_bpf alone":                {ClsBPF: true, NoXDP: true},
		"cls_bpf":                      {ClsBPF: true},
		"control functions and search": {OpaqueControl: true, NoPaths: true},
	} {
		t.Run(name, func(t *testing.T) {
			backendtest.Run(t, func(t *testing.T) backend.World {
				world, err := testnet.NewWorld(opts)
				if err != nil {
					t.Fatal(err)
				}
				return world
			})
		})
	}
}
