package programs

import (
	"errors"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"
)

// Query lists the programs on a TCX or netkit hook in the thread's namespace, in the
// order in which they run. For a cgroup's hook, index is a descriptor of the cgroup.
func Query(index int, hook ebpf.AttachType) ([]link.AttachedProgram, error) {
	const attempts = 10
	for attempt := 1; ; attempt++ {
		result, err := link.QueryPrograms(link.QueryOptions{Target: index, Attach: hook})
		if err == nil {
			return result.Programs, nil
		}
		// ENOSPC means that a program came between counting and listing.
		if !errors.Is(err, unix.ENOSPC) || attempt == attempts {
			return nil, err
		}
	}
}
