package fake

import (
	"context"
	"slices"
	"strings"

	"github.com/podenroll/podenroll/backend"
)

func (d *daemon) Resolve(ctx context.Context, pod backend.Pod) (sandbox backend.Sandbox, err error) {
	err = d.call(ctx, backend.OpResolve, pod.UID, func(context.Context) error {
		ns, err := d.kernel.find(pod)
		if err == nil {
			sandbox = ns.sandbox()
		}
		return err
	})
	return sandbox, err
}

// find searches in the order of the kernel backend: the path, the markers, the
// pod's processes, and last the IPs alone.
func (k *Kernel) find(pod backend.Pod) (*namespace, error) {
	atPath := k.byPath[pod.NetnsPath]
	if atPath != nil && atPath.holdsAny(pod.IPs) && k.checkOwner(pod.UID, atPath) == nil {
		return atPath, nil
	}
	onlyAtPath := pod.Added && strings.HasPrefix(pod.NetnsPath, netnsFolder)
	if ns := k.findMarked(pod); ns != nil {
		return ns, nil
	}

	var byProcess, byIP *namespace
	miss := backend.ErrNoSandbox
	for _, ip := range pod.IPs {
		for _, ns := range k.byIP[ip] {
			owner, marked := k.owners[ns.cookie]
			switch {
			case marked && owner != pod.UID:
				miss = k.checkOwner(pod.UID, ns)
			case marked, onlyAtPath:
				// It is another than the runtime has named.
			case !ns.hasProcess:
				byIP = ns
			case ns.uid == pod.UID && (byProcess == nil || ns.cookie < byProcess.cookie):
				byProcess = ns
			}
		}
	}
	switch {
	case byProcess != nil:
		return byProcess, nil
	case byIP != nil:
		return byIP, nil
	}
	return nil, miss
}

// findMarked returns the newest marked sandbox that holds one of the IPs, or nil.
func (k *Kernel) findMarked(pod backend.Pod) *namespace {
	if pod.Added && pod.NetnsPath != "" {
		return nil
	}
	for _, m := range slices.Backward(k.markers[pod.UID]) {
		if ns := k.byCookie.get(m.cookie); ns != nil && ns.holdsAny(pod.IPs) {
			return ns
		}
	}
	return nil
}
