package main

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/podenroll/podenroll/backend/kernel"
)

// dataplaneOptions are the flags that tell what to attach, where, and how.
type dataplaneOptions struct {
	object                  kernel.Object
	parts                   []string
	ipMap                   string
	xdpMode                 string
	xdpReattach, xdpNetlink bool
	tcMode                  tcModeFlag
	tcPriority              uint16
	tcxLast, strict         bool
	userspaceStack          bool
	chosen, excluded        []string // patterns for interfaces' names
}

var xdpModes = []string{string(kernel.XDPAuto), string(kernel.XDPDriver), string(kernel.XDPGeneric)}

const xdpModeUsage = `auto, driver or generic; auto is driver where the interface allows it.
driver, on a veth, turns off segmentation offload, which multiplies a TCP
stream's packets, and keeps the MTU from being raised; a CNI's
bpf_redirect_peer bypasses it. generic is bypassed by a CNI's bpf_redirect.
--inbound has none of these costs`

const partUsage = "a further part, as `NAME=KIND:PROGRAM`" + `, where KIND is inbound, outbound or cgroup.
Join several kinds with commas. May be repeated; the parts' TC programs run
in that order, after those of the other flags`

func (o *dataplaneOptions) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&o.object.Path, "object", "", "the compiled BPF object file")
	flags.StringVar(&o.object.Inbound, "inbound", "", "the object's TC program for what a pod receives; the agent picks the hook")
	flags.StringVar(&o.object.Outbound, "outbound", "", "the object's TC program for what a pod sends; the agent picks the hook")
	flags.StringVar(&o.object.XDP, "xdp", "", "the object's XDP program for each pod interface, which sees what the pod receives; see --xdp-mode")
	flags.StringVar(&o.object.TC, "tc", "", "the object's TC program for the ingress of each host-side peer, which sees what the pod sends")
	flags.StringVar(&o.object.TCPeerEgress, "tc-peer-egress", "", "the object's TC program for the egress of each host-side peer, which sees what the pod receives")
	flags.StringVar(&o.object.TCPodIngress, "tc-pod-ingress", "", "the object's TC program for the ingress of each pod interface")
	flags.StringVar(&o.object.TCPodEgress, "tc-pod-egress", "", "the object's TC program for the egress of each pod interface")
	flags.StringVar(&o.object.ControlMap, "control-map", "", `the object's hash map that gets each enrolled pod's netns cookie.
A TC program can get that key from Linux 6.13 on, and an XDP program cannot`)
	flags.StringVar(&o.ipMap, "ip-map", "", "the object's hash map that gets each enrolled pod's IPs: as IPv4 if its keys have 4 bytes, and as IPv6 if 16")
	flags.StringArrayVar(&o.parts, "part", nil, partUsage)
	flags.StringVar(&o.xdpMode, "xdp-mode", string(kernel.XDPAuto), xdpModeUsage)
	flags.BoolVar(&o.xdpReattach, "xdp-reattach", false, "accept a gap to upgrade an XDP program that cannot be upgraded without one")
	flags.BoolVar(&o.xdpNetlink, "xdp-netlink", false, "attach XDP by netlink, where other tools can replace it, and not by a pinned link")
	o.tcMode.add(cmd)
	flags.Uint16Var(&o.tcPriority, "tc-priority", 1, "the priority of cls_bpf filters; 1 runs first")
	flags.BoolVar(&o.tcxLast, "tcx-last", false, "put a new TCX link behind the programs that are there, and not ahead of them")
	flags.BoolVar(&o.userspaceStack, "userspace-stack", false, `for nodes with gVisor or the like: keep --inbound on each peer's egress too.
The program then runs twice for a packet, and must not return TC_ACT_OK`)
	flags.BoolVar(&o.strict, "strict", false, "fail a pod if packets could get past a program, where the default is to warn")
	flags.StringSliceVar(&o.chosen, "interfaces", nil, "the pod interfaces that get programs, as names or patterns such as 'eth*' (default: those that lead out of the pod)")
	flags.StringSliceVar(&o.excluded, "exclude-interfaces", nil, "pod interfaces that get no programs, as names or patterns")
	cobra.CheckErr(errors.Join(
		cmd.MarkFlagFilename("object", "o"),
		cmd.RegisterFlagCompletionFunc("xdp-mode", cobra.FixedCompletions(xdpModes, cobra.ShellCompDirectiveNoFileComp)),
	))
}

func (o *dataplaneOptions) check() error {
	object := o.object
	switch {
	case object.Path == "":
		return errors.New("--object is required")
	case !o.hasProgram() && object.ControlMap+o.ipMap == "":
		return errors.New("nothing to attach: give --inbound or --outbound, a program for one hook such as --xdp or --tc, --part, --control-map or --ip-map")
	case object.Inbound != "" && object.TCPodIngress+object.TCPeerEgress != "":
		return errors.New("with --inbound, leave out --tc-pod-ingress and --tc-peer-egress: it may need their hooks")
	case object.Outbound != "" && object.TC+object.TCPodEgress != "":
		return errors.New("with --outbound, leave out --tc and --tc-pod-egress: it may need their hooks")
	case o.xdpNetlink && object.XDP == "":
		return errors.New("--xdp-netlink needs --xdp")
	case !slices.Contains(xdpModes, o.xdpMode):
		return fmt.Errorf("--xdp-mode must be auto, driver or generic, not %q", o.xdpMode)
	case o.tcPriority == 0: // in a Config, zero would silently mean the default
		return errors.New("--tc-priority must be between 1 and 65535, not 0")
	}
	if _, err := parseParts(o.parts); err != nil {
		return err
	}
	if err := checkPatterns("--interfaces", o.chosen); err != nil {
		return err
	}
	if err := checkPatterns("--exclude-interfaces", o.excluded); err != nil {
		return err
	}
	return o.tcMode.check()
}

func (o *dataplaneOptions) hasProgram() bool {
	return o.object != kernel.Object{Path: o.object.Path, ControlMap: o.object.ControlMap} || len(o.parts) > 0
}

// addTo returns config with all that these flags set, but for the object's parts.
func (o *dataplaneOptions) addTo(config kernel.Config) kernel.Config {
	config.XDPMode = kernel.XDPMode(o.xdpMode)
	config.XDPReattach = o.xdpReattach
	config.XDPNetlink = o.xdpNetlink
	config.TCMode = kernel.TCMode(o.tcMode)
	config.TCPriority = o.tcPriority
	config.TCXLast = o.tcxLast
	config.UserspaceStack = o.userspaceStack
	config.Strict = o.strict
	if len(o.chosen)+len(o.excluded) > 0 {
		config.Interfaces = o.chooses
	}
	return config
}

// chooses reports whether an interface gets programs.
func (o *dataplaneOptions) chooses(i kernel.Interface) bool {
	switch {
	case !i.Up || matchesAny(o.excluded, i.Name):
		return false
	case i.Loopback:
		return slices.Contains(o.chosen, i.Name) // nobody means it by "*"
	case len(o.chosen) > 0:
		return matchesAny(o.chosen, i.Name)
	}
	return !i.Inside
}

func matchesAny(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		matched, _ := path.Match(pattern, name) // checkPatterns has seen to the error
		return matched
	})
}

// checkPatterns refuses what could match no interface: that would silently leave one
// without its programs.
func checkPatterns(flag string, patterns []string) error {
	for _, pattern := range patterns {
		_, err := path.Match(pattern, "")
		if err != nil || pattern == "" || strings.ContainsAny(pattern, "/: \t\n") {
			return fmt.Errorf("%s has %q, which is neither an interface's name nor a pattern such as eth*", flag, pattern)
		}
	}
	return nil
}

// tcModeFlag is --tc-mode, which the doctor takes too.
type tcModeFlag string

var tcModes = []string{string(kernel.TCAuto), string(kernel.TCX), string(kernel.TCClsBPF)}

func (m *tcModeFlag) add(cmd *cobra.Command) {
	cmd.Flags().StringVar((*string)(m), "tc-mode", string(kernel.TCAuto), "how TC programs are attached: auto, tcx or cls_bpf; auto is tcx from Linux 6.6 on")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("tc-mode", cobra.FixedCompletions(tcModes, cobra.ShellCompDirectiveNoFileComp)))
}

func (m *tcModeFlag) check() error {
	if !slices.Contains(tcModes, string(*m)) {
		return fmt.Errorf("--tc-mode must be auto, tcx or cls_bpf, not %q", *m)
	}
	return nil
}
