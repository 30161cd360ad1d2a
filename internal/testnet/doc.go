// Package testnet builds small Kubernetes-like nodes on the real kernel, for
// tests, scenario replay and benchmarks.
//
// Everything happens in network and mount namespaces of the process's own: call
// [Isolate] first, or [Main] from TestMain. A Node then gives a private bpffs,
// pods with veths, processes in pod cgroups, test programs and packets, and
// [NewWorld] puts those together as a backend.PlanWorld. Package kerneltest exports both.
//
// Only what this file declares, and NewWorld, Available, HaveTCX and Isolate, exist on other
// systems than Linux.
package testnet

import (
	"context"
	"flag"
	"fmt"
	"os"
	"testing"

	"github.com/podenroll/podenroll/internal/inflight"
)

// Options chooses a variant of the World. The zero value is the default one.
type Options struct {
	// ClsBPF forces cls_bpf where the kernel has TCX.
	ClsBPF bool
	// OpaqueControl keeps control state through functions, and not in a map.
	OpaqueControl bool
	// NoPaths makes the backend find sandboxes in a netns folder.
	NoPaths bool
	// NoXDP leaves the daemon with TC alone.
	NoXDP bool
	// GenericXDP forces that mode.
	GenericXDP bool
	// Strict is the backend's.
	Strict bool
	// EndsChain has the TC program return TC_ACT_OK for what it permits.
	EndsChain bool
}

// Main is the TestMain of this project's own tests.
func Main(m *testing.M) {
	SpareTheMachine()
	Run(m)
}

// Run runs the tests in namespaces of their own, unless the kernel is unavailable or -short is
// given. It does not return.
func Run(m *testing.M) {
	flag.Parse()
	if !testing.Short() && Available() == nil {
		code, child, err := Isolate(context.Background())
		if err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(2)
		}
		if !child {
			os.Exit(code)
		}
	}
	os.Exit(m.Run())
}

// Require skips a test that needs the kernel under -short, and where the kernel
// is unavailable. With CI=true the latter is a failure.
func Require(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("needs the real kernel, which -short leaves out")
	}
	if err := Available(); err != nil && os.Getenv("CI") == "true" {
		t.Fatalf("CI must run the kernel tests: %v", err)
	} else if err != nil {
		t.Skip(err)
	}
}

// RequireVM is [Require] for a test of kernel features that could harm the machine. It
// skips the test everywhere but under scripts/test-vm.sh.
func RequireVM(t testing.TB) {
	t.Helper()
	if !inVM() {
		t.Skip("runs only in a VM: make test-network")
	}
	Require(t)
}

// SpareTheMachine keeps this process's backends from the one kernel feature of theirs that is
// tested only in a VM, unless this is one. [Main] calls it.
func SpareTheMachine() { inflight.PauseOnly.Store(!inVM()) }

// SparingBuildFlag does the same for a command that a test builds with it.
const SparingBuildFlag = "-tags=podenroll_pause_only"

func inVM() bool { return os.Getenv("PODENROLL_IN_VM") == "true" }
