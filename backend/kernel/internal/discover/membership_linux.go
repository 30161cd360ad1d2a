package discover

import (
	"cmp"
	"runtime"
	"sync"
	"sync/atomic"
	"unique"

	"github.com/podenroll/podenroll/backend/kernel/internal/fsread"
)

// membership is where a process belongs. It is zero for one that is in no pod.
type membership struct {
	// uids has its pods, outermost first.
	uids []string
	// container is the same for processes that have the same cgroups.
	container unique.Handle[string]
}

// After a start every pod waits for the first scan, so several goroutines share it. The kernel
// has one lock for all cgroups, which leaves little to gain from more than maxReaders.
const maxReaders, processesPerReader = 4, 64

// readMemberships returns that of each process in the open proc folder. One that has exited is
// in no pod. The error is the first process's that could not be read, and comes with the others.
func readMemberships(root int, processes []fsread.Entry) ([]membership, error) {
	found, errs := make([]membership, len(processes)), make([]error, len(processes))
	var taken atomic.Int64
	read := func() {
		var cgroups []byte
		for i := taken.Add(1) - 1; i < int64(len(processes)); i = taken.Add(1) - 1 {
			var err error
			cgroups, err = fsread.AppendFile(cgroups[:0], root, processes[i].Name+"/cgroup")
			if err == nil {
				found[i] = membershipOf(cgroups)
			} else if !fsread.IsGone(err) {
				errs[i] = err
			}
		}
	}
	var helpers sync.WaitGroup
	for range min(maxReaders, runtime.GOMAXPROCS(0), len(processes)/processesPerReader) - 1 {
		helpers.Add(1)
		go func() {
			defer helpers.Done()
			read()
		}()
	}
	read()
	helpers.Wait()
	return found, cmp.Or(errs...)
}

func membershipOf(cgroups []byte) membership {
	uids := podsInCgroups(cgroups)
	if len(uids) == 0 {
		return membership{}
	}
	return membership{uids, unique.Make(string(cgroups))}
}
