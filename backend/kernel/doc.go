// Package kernel is the [backend.Dataplane] and [backend.Backend] for real nodes. It attaches the
// daemon's own loaded programs to pods, so that they outlive the daemon and are
// replaced without a gap:
//
//	dataplane, err := kernel.New(kernel.Config{PinPath: "/sys/fs/bpf/mydaemon", XDP: objs.Authz, TC: objs.Mark})
//
// XDP goes on each of the pod's interfaces, and TC on their host-side peers or
// inside the pod. Both are pinned links; where the kernel has no TCX, TC is a
// cls_bpf filter. Control state is an entry in [Config.ControlMap], or whatever
// [Config.SetControl] does.
//
// A plan gives a pod any number of named parts instead: see [Part], [Config.Steps] and
// [Config.LoadPlan].
//
// A pin is never taken as proof: every inspection asks the hook itself what it
// runs. Outside a session the package holds no descriptor of any pod's namespace.
//
// It needs Linux 5.14 or later. [Preflight] tells what a node lacks, and
// docs/reference/kernel.md is the manual. On other systems the package compiles, and
// [New] fails.
package kernel
