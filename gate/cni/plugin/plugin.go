// Package plugin is the chained CNI plugin that holds a pod until the daemon has
// enforced it. It asks over the socket that package cni serves, and links neither
// a Kubernetes client nor BPF.
//
// The command podenroll-cni is this package's [Main] and nothing else.
package plugin

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/containernetworking/cni/pkg/skel"
	"github.com/containernetworking/cni/pkg/types"
	"github.com/containernetworking/cni/pkg/version"

	"github.com/podenroll/podenroll/gate/cni/internal/wire"
)

const (
	// codeRefused is the CNI error code of a pod that the daemon holds. The
	// specification leaves the codes from 100 to plugins.
	codeRefused = 100

	// admitTimeout is how long the daemon may work on a pod. It is short since
	// containerd cannot reload its CNI configuration during an ADD, and its Status waits
	// behind that reload. The kubelet tries a held pod again.
	admitTimeout = 10 * time.Second
	// answerGrace is the time for a refusal to arrive after admitTimeout.
	answerGrace    = 5 * time.Second
	releaseTimeout = time.Second
	redialPeriod   = 100 * time.Millisecond
)

// Main carries out the CNI command in the process's environment and standard input,
// and returns the exit status.
func Main() int {
	// GC has nothing to collect: the daemon finds out by itself that a sandbox has
	// gone. A failing STATUS would mark the node's network as down, and hold even the
	// exempt pods that the daemon may need in order to start.
	succeed := func(*skel.CmdArgs) error { return nil }
	commands := skel.CNIFuncs{Add: add, Check: check, Del: del, GC: succeed, Status: succeed}
	failure := skel.PluginMainFuncsWithError(commands, version.PluginSupports(wire.SpecVersions...),
		wire.PluginType+": a chained CNI plugin that holds a pod until it is enforced")
	if failure == nil {
		return 0
	}
	// A DEL that fails keeps the plugins before this one from freeing the pod's IP.
	if os.Getenv("CNI_COMMAND") == "DEL" {
		fmt.Fprintln(os.Stderr, wire.PluginType+": ignored:", failure)
		return 0
	}
	if err := failure.Print(); err != nil {
		fmt.Fprintln(os.Stderr, wire.PluginType+":", failure)
	}
	return 1
}

func add(args *skel.CmdArgs) error {
	conf, err := parseConfig(args.StdinData)
	if err != nil {
		return err
	}
	if err := admit(wire.OpStart, conf, args); err != nil {
		return err
	}
	_, err = os.Stdout.Write(conf.PrevResult)
	return err
}

func check(args *skel.CmdArgs) error {
	conf, err := parseConfig(args.StdinData)
	if err != nil {
		return err
	}
	return admit(wire.OpRecheck, conf, args)
}

func del(args *skel.CmdArgs) error {
	conf, err := parseConfig(args.StdinData)
	if err != nil {
		return err
	}
	request := newRequest(wire.OpRelease, conf, args)
	if !isGated(request, conf) {
		return nil
	}
	_, err = wire.Call(context.Background(), conf.Socket, request, releaseTimeout)
	return err
}

// isGated is false for an exempt pod, and for a container that is no pod: other
// tools than the kubelet's runtime may share the configuration.
func isGated(request wire.Request, conf config) bool {
	isPod := request.PodUID != "" || request.Namespace != ""
	return isPod && !slices.Contains(conf.Exempt, request.Namespace)
}

// admit returns nil if the sandbox may run.
func admit(op wire.Op, conf config, args *skel.CmdArgs) error {
	ips, err := conf.sandboxIPs()
	if err != nil {
		return err
	}
	request := newRequest(op, conf, args)
	if !isGated(request, conf) {
		return nil
	}
	if request.PodUID == "" {
		const cause = "the runtime does not tell the pod's UID in K8S_POD_UID, which the gate needs"
		if conf.FailOpen {
			fmt.Fprintln(os.Stderr, wire.PluginType+": the pod passes:", cause)
			return nil
		}
		return types.NewError(codeRefused, "the pod is held: "+cause+": upgrade the runtime, or uninstall the gate", "")
	}
	request.IPs = ips
	request.Annotations = conf.RuntimeConfig.Annotations
	request.TimeoutMillis = admitTimeout.Milliseconds()

	response, err := callPatiently(conf, request)
	switch {
	case errors.Is(err, wire.ErrMalformed):
		return types.NewError(types.ErrDecodingFailure, "the pod is held: cannot talk to the daemon on "+conf.Socket, err.Error())
	case err != nil && conf.FailOpen:
		fmt.Fprintln(os.Stderr, wire.PluginType+": the daemon is away, and the pod passes:", err)
		return nil
	case err != nil:
		return types.NewError(types.ErrTryAgainLater, "the pod is held: the daemon that enforces it is away, try again later", err.Error())
	case !response.OK:
		return types.NewError(codeRefused, "the pod is held: "+response.Error, "")
	}
	return nil
}

// callPatiently calls until the daemon answers, or the configured wait has passed.
// A daemon that stops during a call hangs up, and its successor gets the question.
func callPatiently(conf config, request wire.Request) (wire.Response, error) {
	giveUp := time.Now().Add(time.Duration(conf.WaitMillis) * time.Millisecond)
	for {
		response, err := wire.Call(context.Background(), conf.Socket, request, admitTimeout+answerGrace)
		if err == nil || errors.Is(err, wire.ErrMalformed) || !time.Now().Before(giveUp) {
			return response, err
		}
		time.Sleep(redialPeriod)
	}
}
