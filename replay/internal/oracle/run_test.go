package oracle

import (
	"errors"
	"time"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/replay/internal/cluster"
	"github.com/podenroll/podenroll/retry"
)

var (
	bare     = backend.Truth{Running: true, Interfaces: 1, Clean: true}
	hooked   = backend.HookTruth{Covered: 1, Current: 1}
	enforced = backend.Truth{Running: true, Interfaces: 1, Control: true, XDP: hooked, TC: hooked}

	current    = backend.Finding{Condition: backend.Current, Owned: true}
	allInPlace = backend.Report{Running: true, Parts: [3]backend.Finding{current, current, current}}
	allMissing = backend.Report{Running: true}

	errBusy = errors.New("busy")
)

// The settings of a run. It has one worker, and no jitter.
const (
	firstWait = time.Second
	fastTime  = 3 * time.Second
	period    = 10 * time.Second
	verify    = 20 * time.Second
)

// run feeds an oracle by hand. It stands in for the daemon too.
type run struct {
	*Oracle
	cluster    *cluster.Cluster
	pod        *cluster.Pod // that the methods are about
	says       fsm.Status
	violations []Violation
}

func (r *run) Status(string) fsm.Status { return r.says }
func (r *run) Stats() fsm.Stats         { return fsm.Stats{} }

// newRun has one pod with a bare sandbox, of which the daemon has not been told.
func newRun() *run {
	r := &run{cluster: cluster.New()}
	r.Oracle = New(Config{
		Cluster: r.cluster, Horizon: time.Hour, RuntimeWorld: true,
		Report: func(v Violation) { r.violations = append(r.violations, v) },
		Settings: fsm.Settings{
			Retry:  retry.Policy{Initial: firstWait, Factor: 2, Fast: 2, Period: period},
			Verify: verify, Timeout: period, Workers: 1, Writers: 1,
		},
	})
	r.DaemonStarted(r, false)
	r.create("a/first")
	return r
}

func (r *run) create(name string) {
	r.pod = r.cluster.Add(name, cluster.Spec{})
	r.cluster.AddSandbox(r.pod, cluster.AddressDefault)
	r.see(bare)
	r.cluster.ShowSandbox(r.pod)
}

func (r *run) see(truth backend.Truth) {
	r.cluster.Observe(r.pod, truth, nil)
	r.Looked(r.pod)
}

func (r *run) tell(intent fsm.Intent) {
	r.cluster.SetIntent(r.pod, intent)
	r.says.Pod = r.pod.Object
	r.ToldUpdate(r.pod, &r.pod.Object, r.pod.Shown)
}

func (r *run) wait(d time.Duration) { r.SetTime(r.now + d) }

func (r *run) begin(op backend.Op) *Call {
	c := &Call{Call: fsm.Call{Op: op, Sandbox: backend.Sandbox{Cookie: 1}}, For: r.pod}
	r.CallBegan(c)
	return c
}

// call is a whole call, which leaves the kernel with that truth.
func (r *run) call(op backend.Op, after backend.Truth, result fsm.Result) {
	c := r.begin(op)
	r.see(after)
	r.CallTookEffect(c, &result)
	r.CallReturned(c, &result, 0)
}

func (r *run) inspect(report backend.Report) {
	r.call(backend.OpInspect, r.pod.Truth.Truth, fsm.Result{Report: report})
}

func (r *run) enter(state fsm.State) {
	r.Transition(r.pod, &fsm.Transition{From: r.says.State, To: state})
	r.says.State = state
}

// fail is a call that fails, and the transition that says so.
func (r *run) fail(op backend.Op, err error) {
	r.call(op, r.pod.Truth.Truth, fsm.Result{Err: err})
	r.Transition(r.pod, &fsm.Transition{From: r.says.State, To: fsm.Failed, Op: op, Err: err})
	r.says.State = fsm.Failed
	r.OutputEnded()
}

// converge takes the pod to Annotated by the rules.
func (r *run) converge() {
	r.tell(fsm.Wanted)
	r.call(backend.OpTCAttach, enforced, fsm.Result{})
	r.inspect(allInPlace)
	r.enter(fsm.Attached)
	r.cluster.SetAnnotation(r.pod, true)
	r.call(fsm.OpAnnotate, enforced, fsm.Result{Version: r.pod.Object.Version})
	r.enter(fsm.Annotated)
	r.says.Protected = true
	r.AtRest()
}
