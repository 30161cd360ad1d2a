package oracle

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/retry"
)

// pick returns what a daemon does that keeps the guarantee, or one that breaks it.
func pick[T any](breaks bool, right, wrong T) T {
	if breaks {
		return wrong
	}
	return right
}

// Each story is told twice, and differs in one point: once within the guarantee,
// and once just outside it.
var stories = []struct {
	guarantee Guarantee
	message   string
	tell      func(r *run, breaks bool)
}{
	{HonestAnnotation, "without an inspection right before it", func(r *run, breaks bool) {
		r.tell(fsm.Wanted)
		r.see(enforced)
		r.inspect(allInPlace)
		r.wait(pick(breaks, 0, time.Nanosecond))
		r.begin(fsm.OpAnnotate)
	}},
	{HonestAnnotation, "while the pod was not enforced", func(r *run, breaks bool) {
		r.tell(fsm.Wanted)
		r.see(enforced)
		r.inspect(allInPlace)
		r.see(pick(breaks, enforced, bare))
		r.begin(fsm.OpAnnotate)
	}},
	{HonestAnnotation, "before every part was gone", func(r *run, breaks bool) {
		r.converge()
		r.tell(fsm.Unwanted)
		r.see(pick(breaks, bare, enforced))
		r.begin(fsm.OpUnannotate)
	}},
	{HonestAnnotation, "inspect reported every part in place", func(r *run, breaks bool) {
		r.tell(fsm.Wanted)
		r.inspect(pick(breaks, allMissing, allInPlace))
	}},
	{HonestAnswer, "has succeeded, and that is not enforced", func(r *run, breaks bool) {
		r.ToldAdd(r.pod, &r.pod.Object, r.pod.Shown)
		r.see(pick(breaks, enforced, bare))
		r.Answer(r.pod, &fsm.Answer{Pod: r.pod.Object})
	}},
	{HonestAnswer, "says that it is gone", func(r *run, breaks bool) {
		r.ToldAdd(r.pod, &r.pod.Object, r.pod.Shown)
		r.see(pick(breaks, backend.Truth{Clean: true}, bare))
		r.Answer(r.pod, &fsm.Answer{Pod: r.pod.Object, Err: backend.ErrNoSandbox})
	}},
	{HonestAnswer, "an Enroll still waits", func(r *run, breaks bool) {
		r.ToldAdd(r.pod, &r.pod.Object, r.pod.Shown)
		r.tell(fsm.Unwanted)
		if !breaks {
			r.Answer(r.pod, &fsm.Answer{Pod: r.pod.Object, Err: fsm.ErrNotWanted})
		}
		r.AtRest()
	}},
	{NoFirstPacket, "its containers start", func(r *run, breaks bool) {
		r.tell(pick(breaks, fsm.Unwanted, fsm.Wanted))
		r.see(bare)
		r.Admitted(r.pod, r.pod.Shown)
	}},
	{NoFirstPacket, "no longer judged", func(r *run, breaks bool) {
		r.converge()
		r.Admitted(r.pod, r.pod.Shown)
		r.DaemonStopped()
		if !breaks {
			r.Disturbed(r.pod)
		}
		r.see(bare)
	}},
	{NoFirstPacket, "the gate still holds it", func(r *run, breaks bool) {
		r.tell(fsm.Wanted)
		r.see(bare)
		r.config.Cluster.SetHeld(r.pod.Shown, breaks)
		r.ExpectNotHeld(r.pod)
	}},
	{LatestIntent, "only the runtime knows", func(r *run, breaks bool) {
		r.ToldAdd(r.pod, &fsm.Pod{RuntimeOnly: breaks}, r.pod.Shown)
		r.see(enforced)
		r.inspect(allInPlace)
		r.begin(fsm.OpAnnotate)
	}},
	{HonestReadiness, "has had no inspection", func(r *run, breaks bool) {
		r.tell(fsm.Wanted)
		r.begin(backend.OpResolve)
		r.says.Protected = breaks
		r.AtRest()
	}},
	{HonestReadiness, "its condition turns false", func(r *run, breaks bool) {
		r.converge()
		r.DaemonStopped()
		r.DaemonStarted(r, false)
		r.says = fsm.Status{Presumed: !breaks}
		r.tell(fsm.Wanted)
		r.begin(backend.OpResolve)
		r.AtRest()
	}},
	{HonestReadiness, "though it has had all its parts", func(r *run, breaks bool) {
		r.converge()
		r.ToldAdd(r.pod, &r.pod.Object, r.pod.Shown)
		r.says.Protected = false
		if breaks {
			r.begin(backend.OpResolve)
		} else {
			r.fail(backend.OpResolve, errBusy)
		}
		r.AtRest()
	}},
	{NoStaleClaim, "its annotation is not withdrawn", func(r *run, breaks bool) {
		r.converge()
		r.see(bare)
		r.inspect(allMissing)
		r.says.Protected = false
		r.fail(backend.OpTCAttach, errBusy)
		if !breaks {
			r.begin(fsm.OpUnannotate)
		}
		r.AtRest()
	}},
	{NoStaleClaim, "before a repair had failed", func(r *run, breaks bool) {
		r.converge()
		r.fail(backend.OpInspect, errBusy)
		r.wait(pick(breaks, fastTime, fastTime-1))
		r.begin(fsm.OpUnannotate)
	}},
	{LatestIntent, "no longer wanted", func(r *run, breaks bool) {
		r.tell(pick(breaks, fsm.Wanted, fsm.Unwanted))
		r.begin(backend.OpXDPAttach)
	}},
	{LatestIntent, "unknown intent", func(r *run, breaks bool) {
		r.tell(fsm.Wanted)
		if !breaks {
			r.ToldAdd(r.pod, &r.pod.Object, r.pod.Shown)
		}
		r.tell(fsm.Unknown)
		r.begin(backend.OpResolve)
	}},
	{NeverGiveUp, "the machine makes none", func(r *run, breaks bool) {
		r.tell(fsm.Wanted)
		r.fail(backend.OpTCAttach, errBusy)
		r.wait(pick(breaks, firstWait-1, firstWait))
		r.AtRest()
	}},
	{NeverGiveUp, "status does not say so", func(r *run, breaks bool) {
		r.tell(fsm.Wanted)
		r.call(backend.OpResolve, bare, fsm.Result{Err: pick(breaks, backend.ErrNoSandbox, errBusy)})
		r.OutputEnded()
	}},
	{BackoffHolds, "1ns before the pod's wait was over", func(r *run, breaks bool) {
		r.tell(fsm.Wanted)
		r.fail(backend.OpTCAttach, errBusy)
		r.wait(firstWait)
		r.fail(backend.OpTCAttach, errBusy)
		r.wait(pick(breaks, 2*firstWait, 2*firstWait-1))
		r.begin(backend.OpResolve)
	}},
	{BackoffHolds, "10s before the pod's wait was over", func(r *run, breaks bool) {
		r.tell(fsm.Wanted)
		r.fail(backend.OpTCAttach, retry.Mark(errBusy, retry.Permanent, 0))
		r.tell(pick(breaks, fsm.Unwanted, fsm.Wanted))
		r.begin(backend.OpResolve)
	}},
	{NoGap, "for a wanted pod", func(r *run, breaks bool) {
		r.tell(pick(breaks, fsm.Unwanted, fsm.Wanted))
		r.begin(backend.OpTCDetach)
	}},
	{NoGap, "with nothing to repair", func(r *run, breaks bool) {
		r.tell(fsm.Wanted)
		r.see(pick(breaks, bare, enforced))
		r.begin(backend.OpControlSet)
	}},
	{NoGap, "is gone after netns", func(r *run, breaks bool) {
		r.converge()
		r.call(backend.OpResolve, pick(breaks, enforced, bare), fsm.Result{})
	}},
	{DriftRepaired, "the machine makes none", func(r *run, breaks bool) {
		r.converge()
		r.wait(pick(breaks, verify-1, verify))
		r.AtRest()
	}},
	{DriftRepaired, "the statistics do not show it", func(r *run, breaks bool) {
		r.converge()
		r.wait(verify + pick(breaks, verify/100, verify/100+1))
		r.begin(backend.OpResolve)
	}},
	{NoLeftovers, "had not been told of", func(r *run, breaks bool) {
		if !breaks {
			r.ToldSynced()
		}
		list := &Call{Call: fsm.Call{Op: backend.OpList}}
		r.CallBegan(list)
		r.CallReturned(list, &fsm.Result{UIDs: []string{r.pod.UID}}, 0)
		r.begin(backend.OpInspect)
	}},
	{NoLeftovers, "whose sandbox still runs", func(r *run, breaks bool) {
		r.converge()
		r.ToldDelete(r.pod)
		if !breaks {
			r.ToldUninstall()
		}
		r.begin(backend.OpTCDetach)
	}},
	{NoLeftovers, "does not look for leftovers", func(r *run, breaks bool) {
		r.ToldSynced()
		if !breaks {
			r.CallBegan(&Call{Call: fsm.Call{Op: backend.OpList}})
		}
		r.AtRest()
	}},
	{NotOursUntouched, "someone else's program is gone", func(r *run, breaks bool) {
		shared := bare
		shared.TC.Foreign = 1
		r.tell(fsm.Wanted)
		r.see(shared)
		r.call(backend.OpTCAttach, pick(breaks, shared, bare), fsm.Result{})
	}},
	{Isolation, "while another call for the pod was in flight", func(r *run, breaks bool) {
		r.tell(fsm.Wanted)
		first := r.begin(backend.OpResolve)
		if !breaks {
			r.CallReturned(first, &fsm.Result{}, 0)
		}
		r.begin(backend.OpInspect)
	}},
	{Isolation, "while every worker was taken", func(r *run, breaks bool) {
		r.tell(fsm.Wanted)
		r.begin(backend.OpResolve)
		r.create("a/second")
		r.tell(fsm.Wanted)
		r.wait(pick(breaks, workerHeldFor, workerHeldFor-1))
		r.begin(backend.OpResolve)
	}},
	{Isolation, "the machine makes none", func(r *run, breaks bool) {
		r.tell(fsm.Wanted)
		r.begin(backend.OpResolve)
		r.create("a/second")
		r.tell(fsm.Wanted)
		r.AtRest() // the only worker is taken
		if breaks {
			r.SetTime(r.NextDeadline(time.Hour))
		}
		r.AtRest()
	}},
	{QuietFailure, "was reported twice", func(r *run, breaks bool) {
		r.tell(fsm.Wanted)
		r.Notice(r.pod, &fsm.Notice{Kind: fsm.NoticeFailing, Err: errBusy})
		r.Notice(r.pod, &fsm.Notice{Kind: pick(breaks, fsm.NoticeStillFailing, fsm.NoticeFailing), Err: errBusy})
	}},
	{QuietFailure, "before the API server could explain it", func(r *run, breaks bool) {
		r.tell(fsm.Wanted)
		r.fail(backend.OpResolve, backend.ErrNoSandbox)
		r.wait(pick(breaks, endingGrace, endingGrace-1))
		r.Notice(r.pod, &fsm.Notice{Kind: fsm.NoticeFailing, Op: backend.OpResolve, Err: backend.ErrNoSandbox})
	}},
	{Convergence, "has not reached its intent", func(r *run, breaks bool) {
		r.converge()
		r.ExpectConverged(r.pod, func(string) bool { return !breaks })
	}},
	{Convergence, "it left Annotated", func(r *run, breaks bool) {
		r.converge()
		r.ExpectConverged(r.pod, func(string) bool { return true })
		r.HoldSteady(func(time.Duration) {
			if breaks {
				r.enter(fsm.Pending)
			}
		})
		r.enter(fsm.Pending)
	}},
}

func TestGuarantees(t *testing.T) {
	for _, story := range stories {
		t.Run(string(story.guarantee)+"/"+story.message, func(t *testing.T) {
			kept := newRun()
			story.tell(kept, false)
			for _, v := range kept.violations {
				t.Errorf("a false alarm: %s: %s", v.Guarantee, v.Message)
			}

			broken := newRun()
			story.tell(broken, true)
			if len(broken.violations) == 0 {
				t.Fatal("no violation")
			}
			if first := broken.violations[0]; first.Guarantee != story.guarantee || !strings.Contains(first.Message, story.message) {
				t.Errorf("got %s: %s", first.Guarantee, first.Message)
			}
		})
	}
}

func TestLateChecksCountThoseThatHaveYetToCome(t *testing.T) {
	r := newRun()
	r.converge()
	var got []int
	for _, step := range []func(){
		func() { r.wait(verify) },
		func() { r.wait(1) },
		func() { r.inspect(allInPlace) },
		r.ResetLateChecks,
	} {
		step()
		got = append(got, r.LateChecks())
	}
	if want := []int{0, 1, 1, 0}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
