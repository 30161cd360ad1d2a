package kerneltest

import (
	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel"
	"github.com/podenroll/podenroll/internal/testnet"
)

// Options says what the daemons of a World attach. With the zero value, that is test programs.
type Options struct {
	// Load loads your programs anew, for each name that is given to Start and after each
	// reboot, and returns them in a Config. The World closes them.
	//
	// The World sets PinPath and Resolvers, and supplies XDP, TC or a ControlMap if you give
	// none. A ControlMap must be the same each time. Plans and steps come from the scenario or
	// the suite, so leave them out, and SetControl too.
	Load func(program string) (kernel.Config, error)
	// Probe reports whether packets meet the pod's [backend.XDP] or [backend.TC] programs, say by
	// sending one that they must drop. It is asked only about those that Load has given, and
	// while they are attached. Nil means that the World reads the hooks, and sends nothing.
	Probe func(pod *Pod, part backend.Part) (bool, error)
}

// NewWorld returns a World on the real kernel, for replay.Options, proptest and backendtest.
// Call [Require] first.
func NewWorld(options Options) (backend.PlanWorld, error) {
	own := testnet.Own{Load: options.Load}
	if options.Probe != nil {
		own.Probe = func(pod *testnet.Pod, part backend.Part) (bool, error) { return options.Probe(newPod(pod), part) }
	}
	return testnet.NewWorldWith(testnet.Options{}, own)
}
