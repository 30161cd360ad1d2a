// Package kerneltest tests a daemon's own programs and steps on the real kernel. It needs root
// on Linux, and works in network and mount namespaces of the test's own, with a private bpffs:
//
//	func TestMain(m *testing.M) { kerneltest.Main(m) }
//
// A [Node] has pods to enroll, and sends packets to and from them. [NewWorld] runs scenarios,
// properties and package backendtest on your programs. On other systems, only Main and Require exist.
package kerneltest

import (
	"testing"

	"github.com/podenroll/podenroll/internal/testnet"
)

// Main is a TestMain. It runs the test binary again in new namespaces, which end with it,
// unless the kernel is unavailable or -short is given. It does not return.
func Main(m *testing.M) { testnet.Run(m) }

// Require skips a test under -short, and where the kernel is unavailable. With CI=true in the
// environment, the latter is a failure.
func Require(t testing.TB) {
	t.Helper()
	testnet.Require(t)
}
