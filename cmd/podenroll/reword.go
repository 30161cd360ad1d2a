package main

import (
	"context"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel"
)

// Package kernel words its errors and remedies with the fields of its Config. This file
// puts the flags in their place.

// flagForField has the fields that are no ordinary words. XDP and TC are, so those two
// come with what follows them.
var flagForField = map[string]string{
	"Inbound":           "--inbound",
	"Outbound":          "--outbound",
	"XDP is a program":  "--xdp is a program",
	"TC is a program":   "--tc is a program",
	"TCPeerEgress":      "--tc-peer-egress",
	"TCPodIngress":      "--tc-pod-ingress",
	"TCPodEgress":       "--tc-pod-egress",
	"ControlMap":        "--control-map",
	"XDPMode":           "--xdp-mode",
	"XDPReattach":       "--xdp-reattach",
	"IPMap":             "--ip-map",
	"XDPNetlink":        "--xdp-netlink",
	"CgroupRoot":        "--cgroup-root",
	"Config.Observe":    "--observe",
	"TCMode":            "--tc-mode",
	"TCPriority":        "--tc-priority",
	"TCXLast":           "--tcx-last",
	"Strict":            "--strict",
	"UserspaceStack":    "--userspace-stack",
	"Config.Interfaces": "--exclude-interfaces",
	"PinPath":           "--pin-path",
	"TakeOver":          "--take-over",
	"HostNetns":         "--host-netns",
}

// fieldOrQuote also matches quoted text, so that a program or a path that is called like
// a field stays as it is.
var fieldOrQuote = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|\b(?:` + strings.Join(slices.Sorted(maps.Keys(flagForField)), "|") + `)\b`)

func withFlags(text string) string {
	return fieldOrQuote.ReplaceAllStringFunc(text, func(match string) string {
		if flag, isField := flagForField[match]; isField {
			return flag
		}
		return match
	})
}

// rewordedError differs from the error in it only by its text.
type rewordedError struct{ err error }

func (e rewordedError) Error() string { return withFlags(e.err.Error()) }
func (e rewordedError) Unwrap() error { return e.err }

func reworded(err error) error {
	if err == nil {
		return nil
	}
	return rewordedError{err}
}

func rewordedChecks(checks []kernel.Check) []kernel.Check {
	for i := range checks {
		checks[i].Found = withFlags(checks[i].Found)
		checks[i].Advice = withFlags(checks[i].Advice)
	}
	return checks
}

// rewordedDataplane rewords the calls that can give a remedy. It embeds the concrete type,
// so that it hides no further interface from the machine.
type rewordedDataplane struct{ *kernel.Backend }

func (d rewordedDataplane) Open(target backend.Target) backend.Session {
	return rewordedSession{d.Backend.Open(target)}
}

type rewordedSession struct{ backend.Session }

func (s rewordedSession) Attach(ctx context.Context, sandbox backend.Sandbox, part string) error {
	return reworded(s.Session.Attach(ctx, sandbox, part))
}

func (s rewordedSession) Inspect(ctx context.Context, sandbox backend.Sandbox) (backend.Report, error) {
	report, err := s.Session.Inspect(ctx, sandbox)
	if slices.ContainsFunc(report.Hooks, func(h backend.Hook) bool { return h.Cause != "" }) {
		report.Hooks = slices.Clone(report.Hooks)
		for i := range report.Hooks {
			report.Hooks[i].Cause = withFlags(report.Hooks[i].Cause)
		}
	}
	return report, reworded(err)
}
