package inflight

import (
	"fmt"
	"time"

	"github.com/cilium/ebpf"
)

// pause is for a packet in a queue between two interfaces, which the kernel cannot be asked about.
const pause = 10 * time.Millisecond

// Wait pauses, and then returns once each packet that is in an interface's hooks has left them.
func Wait() error {
	time.Sleep(pause)
	if PauseOnly.Load() {
		return nil
	}
	if err := awaitRunningPrograms(); err != nil {
		return fmt.Errorf("wait for the packets in flight: %w", err)
	}
	return nil
}

// awaitRunningPrograms writes to a map of maps, after which the kernel waits for an RCU grace
// period. The system call for that, membarrier, fails on a node with tickless CPUs (nohz_full).
func awaitRunningPrograms() error {
	innerSpec := &ebpf.MapSpec{Type: ebpf.Array, KeySize: 4, ValueSize: 4, MaxEntries: 1}
	inner, err := ebpf.NewMap(innerSpec)
	if err != nil {
		return err
	}
	defer inner.Close()
	outer, err := ebpf.NewMap(&ebpf.MapSpec{Type: ebpf.ArrayOfMaps, KeySize: 4, ValueSize: 4, MaxEntries: 1, InnerMap: innerSpec})
	if err != nil {
		return err
	}
	defer outer.Close()
	return outer.Put(uint32(0), inner)
}
