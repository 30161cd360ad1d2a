package replay

import (
	"context"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm"
)

// A shellDaemon is its Machine's dataplane and annotator too: each call waits there until the
// player has performed it.

func (d *shellDaemon) call(ctx context.Context, call fsm.Call) fsm.Result {
	c := &shellCall{Call: call, ctx: ctx, reply: make(chan fsm.Result, 1)}
	d.locked(func() { d.arrived = append(d.arrived, c) })
	return <-c.reply
}

func (d *shellDaemon) Open(target backend.Target) backend.Session {
	d.sessions.Add(1)
	return &shellSession{daemon: d, target: target}
}

func (d *shellDaemon) openSessions() int { return int(d.sessions.Load()) }

func (d *shellDaemon) List(ctx context.Context) ([]string, error) {
	r := d.call(ctx, fsm.Call{Op: backend.OpList})
	return r.UIDs, r.Err
}

func (d *shellDaemon) Annotate(ctx context.Context, pod fsm.Pod) (uint64, error) {
	r := d.call(ctx, fsm.Call{Op: fsm.OpAnnotate, Pod: pod})
	return r.Version, r.Err
}

func (d *shellDaemon) Unannotate(ctx context.Context, pod fsm.Pod) (uint64, error) {
	r := d.call(ctx, fsm.Call{Op: fsm.OpUnannotate, Pod: pod})
	return r.Version, r.Err
}

type shellSession struct {
	daemon *shellDaemon
	target backend.Target
}

// newCall returns the call from which the session's target would follow.
func (s *shellSession) newCall(op backend.Op, sandbox backend.Sandbox) fsm.Call {
	t := &s.target
	return fsm.Call{
		Op: op, Sandbox: sandbox, Leaving: t.Leaving, AllIPs: t.IPs, Trusted: t.Trusted,
		Pod: fsm.Pod{UID: t.UID, Namespace: t.Namespace, Name: t.Name, Plan: t.Plan, Details: t.Details},
	}
}

func (s *shellSession) Resolve(ctx context.Context, pod backend.Pod) (backend.Sandbox, error) {
	call := s.newCall(backend.OpResolve, backend.Sandbox{})
	call.Pod.IPs, call.Pod.NetnsPath, call.Added = pod.IPs, pod.NetnsPath, pod.Added
	r := s.daemon.call(ctx, call)
	return r.Sandbox, r.Err
}

func (s *shellSession) Inspect(ctx context.Context, sandbox backend.Sandbox) (backend.Report, error) {
	r := s.daemon.call(ctx, s.newCall(backend.OpInspect, sandbox))
	return r.Report, r.Err
}

func (s *shellSession) Attach(ctx context.Context, sandbox backend.Sandbox, part string) error {
	return s.daemon.call(ctx, s.newCall(backend.AttachOp(part), sandbox)).Err
}

func (s *shellSession) Detach(ctx context.Context, sandbox backend.Sandbox, part string) error {
	return s.daemon.call(ctx, s.newCall(backend.DetachOp(part), sandbox)).Err
}

func (s *shellSession) Close() { s.daemon.sessions.Add(-1) }
