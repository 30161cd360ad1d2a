package kernel

import (
	"errors"
	"os"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"

	"github.com/podenroll/podenroll/backend/kernel/internal/hook/clsbpf"
	"github.com/podenroll/podenroll/backend/kernel/internal/hook/tcx"
	"github.com/podenroll/podenroll/backend/kernel/internal/hook/xdp"
	"github.com/podenroll/podenroll/backend/kernel/internal/netns"
)

const adviceOnPrivileges = "grant the capabilities, and allow bpf, setns and unshare in the seccomp profile"

// checkHooks attaches to the loopback of a new namespace, in each way.
func checkHooks(cfg Config, home *netns.Netns) []Check {
	const loopback = 1
	var xdpErr, tcxErr, filterErr error
	err := netns.RunInScratch(home, func(scratch *netns.Netns) {
		xdpErr = withTrivialProgram(ebpf.XDP, func(prog *ebpf.Program) error { return xdp.Probe(prog, loopback) })
		tcxErr = withTrivialProgram(ebpf.SchedCLS, func(prog *ebpf.Program) error { return tcx.Probe(prog, loopback) })
		filterErr = withTrivialProgram(ebpf.SchedCLS, func(prog *ebpf.Program) error { return clsbpf.Probe(scratch.Route, prog, loopback) })
	})
	if err != nil {
		return []Check{{"hooks", CheckFailed, "not tried: " + err.Error(), adviceOnPrivileges}}
	}
	needsTCX := cfg.TCMode == TCX
	needsFilters := cfg.TCMode == TCClsBPF || cfg.TCMode == TCAuto && tcxErr != nil
	return []Check{
		judgeProbe("xdp", xdpErr, true, "use a kernel with CONFIG_BPF_SYSCALL"),
		judgeProbe("tcx", tcxErr, needsTCX, "use Linux 6.6 or later, or let TC fall back to cls_bpf"),
		judgeProbe("cls_bpf", filterErr, needsFilters, "load the modules sch_ingress and cls_bpf, or use TCX"),
	}
}

func judgeProbe(name string, err error, needed bool, advice string) Check {
	if err == nil {
		return Check{Name: name, Verdict: CheckOK, Found: "a test program attaches"}
	}
	if errors.Is(err, os.ErrPermission) {
		advice = adviceOnPrivileges
	}
	if needed {
		return Check{name, CheckFailed, err.Error(), advice}
	}
	return Check{name, CheckWarning, err.Error(), advice}
}

func withTrivialProgram(kind ebpf.ProgramType, use func(*ebpf.Program) error) error {
	prog, err := ebpf.NewProgram(&ebpf.ProgramSpec{
		Type: kind, License: "Apache-2.0", Instructions: asm.Instructions{asm.Mov.Imm(asm.R0, 0), asm.Return()},
	})
	if err != nil {
		return err
	}
	defer prog.Close()
	return use(prog)
}
