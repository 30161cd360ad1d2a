package cluster

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm"
)

var (
	running = backend.Truth{Running: true}
	gone    = backend.Truth{Clean: true}
)

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// start gives a pod a sandbox. Those that linger go on running.
func start(c *Cluster, pod *Pod, choice AddressChoice) *Sandbox {
	made := c.AddSandbox(pod, choice)
	made.Path = "/netns/" + pod.UID
	c.Observe(pod, running, func(uint64) backend.Truth { return running })
	return made
}

func stop(c *Cluster, pod *Pod) { c.Observe(pod, gone, func(uint64) backend.Truth { return gone }) }

// events drains the watch, and returns the pods' numbers. A deletion is negative.
func events(c *Cluster, cached bool) string {
	var numbers []int
	c.DrainWatch(func(*Pod) bool { return cached }, func(pod *Pod) {
		if pod.Deleted {
			numbers = append(numbers, -pod.Number)
		} else {
			numbers = append(numbers, pod.Number)
		}
	})
	return fmt.Sprint(numbers)
}

func TestASuccessorTakesTheNameAndItsPlace(t *testing.T) {
	c := New()
	other, first := c.Add("a/other", Spec{}), c.Add("a/b", Spec{})
	c.Delete(first)
	second := c.Add("a/b", Spec{})
	expect(t, "by name", c.ByName("a/b"), second)
	expect(t, "by UID", c.ByUID(first.UID), first)
	expect(t, "predecessor", second.Predecessor, first)
	expect(t, "successor", first.Successor, second)
	expect(t, "newest", slices.Equal(c.Newest(), []*Pod{other, second}), true)
	expect(t, "length", c.Len(), 3)
}

func TestTheWatchTellsOfEachChangedPodOnce(t *testing.T) {
	c := New()
	a, b := c.Add("a/a", Spec{}), c.Add("a/b", Spec{})
	c.Terminate(b)
	c.SetIntent(a, fsm.Wanted)
	c.Finish(b)
	expect(t, "changes", events(c, true), "[2 1]")
	expect(t, "version", b.Object.Version, 3)
	expect(t, "fields", a.Object.Intent == fsm.Wanted && b.Object.Terminating && b.Object.Finished, true)

	c.Finish(b)
	c.SetAnnotation(a, false)
	expect(t, "no change", events(c, true), "[]")

	c.Delete(a)
	expect(t, "a deletion", events(c, true), "[-1]")
	c.Delete(a)
	c.SetAnnotation(a, true)
	c.Relist()
	expect(t, "a new list", events(c, true), "[2]")
}

func TestAReplacementIsOneUpdateOnlyIfThePodWasCached(t *testing.T) {
	for cached, want := range map[bool]string{true: "[2]", false: "[-1 2]"} {
		c := New()
		c.Delete(c.Add("a/b", Spec{}))
		c.Publish(c.Add("a/b", Spec{}))
		expect(t, "events", events(c, cached), want)
	}
}

func TestAPatchIsOnlyForTheSameObject(t *testing.T) {
	c := New()
	pod := c.Add("a/b", Spec{Static: true})
	c.Publish(pod)
	old := pod.Object
	expect(t, "mirror", old.MirrorUID, "mirror-1")
	patches := func(target fsm.Pod) bool {
		_, err := c.Patch(target, true)
		return !errors.Is(err, fsm.ErrPodGone)
	}
	expect(t, "the object", patches(old) && pod.Annotated(), true)
	expect(t, "stale annotation", pod.StaleObject().Annotated, false)
	expect(t, "stale version", pod.StaleObject().Version, old.Version)

	c.Delete(pod)
	expect(t, "deleted", patches(old) || pod.Annotated(), false)
	c.ReplaceMirror(pod)
	expect(t, "the old mirror", patches(old) || pod.Annotated(), false)
	expect(t, "stale version of a new mirror", pod.StaleObject().Version, pod.Object.Version)

	other := pod.Object
	other.UID = "another"
	expect(t, "another UID", patches(other), false)
	expect(t, "no such name", patches(fsm.Pod{}), false)
	expect(t, "the new mirror", patches(pod.Object), true)
}

func TestOnlyAStaticPodRunsAgainAfterItHasFinished(t *testing.T) {
	for _, static := range []bool{false, true} {
		c := New()
		pod := c.Add("a/b", Spec{Static: static})
		made := start(c, pod, AddressDefault)
		c.Finish(pod)
		c.ReportSandbox(pod)
		expect(t, "live", pod.Live(), static)
		expect(t, "shown", pod.Shown == made && pod.Object.NetnsPath == made.Path, static)
	}
}

func TestAddresses(t *testing.T) {
	c := New()
	a, b := c.Add("a/a", Spec{}), c.Add("a/b", Spec{})
	next := func(pod *Pod, choice AddressChoice) string { return fmt.Sprint(start(c, pod, choice).IPs) }

	expect(t, "nothing to reuse", next(a, AddressReused), "[10.0.0.2 fd00::1:0:1]")
	stop(c, a)
	expect(t, "the default", next(a, AddressDefault), "[10.0.0.3 fd00::1:0:1]")
	c.SetAside(a, 7)
	expect(t, "the same, lingering", next(a, AddressSame), "[10.0.0.3 fd00::1:0:1]")
	stop(c, a)
	expect(t, "the same, free", next(a, AddressSame), "[10.0.0.3 fd00::1:0:1]")
	stop(c, a)
	expect(t, "reused", next(b, AddressReused), "[10.0.0.3 fd00::1:0:2]")
	expect(t, "the same, taken", next(a, AddressSame), "[10.0.0.7 fd00::5:0:1]")
	expect(t, "reused, taken", next(c.Add("a/c", Spec{}), AddressReused), "[10.0.0.8 fd00::1:0:3]")
	expect(t, "a first default", next(c.Add("a/d", Spec{}), AddressDefault), "[10.0.0.9 fd00::4]")
	expect(t, "a first same", next(c.Add("a/e", Spec{}), AddressSame), "[10.0.0.10 fd00::1:0:5]")
	expect(t, "shared", a.Sandbox(1).SharesAnIP(b.Sandbox(0)), true)
	expect(t, "not shared", a.Sandbox(0).SharesAnIP(b.Sandbox(0)), false)
}

func TestIPv4AddressesGoRound(t *testing.T) {
	a := addresses{issued: 1<<24 - 4}
	expect(t, "the last", a.nextV4().String(), "10.255.255.254")
	expect(t, "the first", a.nextV4().String(), "10.0.0.1")
}

func TestASandboxThatLingersHasItsOwnTruth(t *testing.T) {
	c := New()
	pod := c.Add("a/b", Spec{})
	c.SetAside(pod, 0)
	expect(t, "with no sandbox yet", pod.ChangedPath || pod.HasLingered, false)
	old := start(c, pod, AddressNew)
	c.SetAside(pod, 7)
	newer := start(c, pod, AddressNew)
	expect(t, "with two", pod.ChangedPath && pod.HasLingered && old.Lingers() && !newer.Lingers(), true)

	c.Observe(pod, running, func(uint64) backend.Truth { return gone })
	expect(t, "living", slices.Equal(pod.Living, []*Sandbox{newer}), true)
	expect(t, "the old one runs", old.Truth.Running, false)
}

func TestAPodRemembersItsLastSandboxes(t *testing.T) {
	c := New()
	pod := c.Add("a/b", Spec{})
	var made []*Sandbox
	for range MaxAge + 3 {
		made = append(made, start(c, pod, AddressDefault))
		stop(c, pod)
	}
	expect(t, "the oldest", pod.Sandbox(MaxAge), made[2])
	expect(t, "too old", pod.Sandbox(MaxAge+1), nil)
}

func TestOnlyPodsOfWhichNothingIsLeftAreRetired(t *testing.T) {
	c := New()
	dead, unclean, runs, live := c.Add("a/a", Spec{}), c.Add("a/b", Spec{}), c.Add("a/c", Spec{}), c.Add("a/d", Spec{})
	c.Observe(unclean, backend.Truth{}, nil)
	start(c, runs, AddressDefault)
	c.Observe(runs, backend.Truth{Running: true, Clean: true}, nil)
	for _, pod := range []*Pod{dead, unclean, runs} {
		c.Delete(pod)
	}
	c.RetireDead()
	expect(t, "unclean", slices.Equal(slices.Collect(c.Unclean()), []*Pod{unclean}), true)
	expect(t, "present", slices.Equal(c.Present(), []*Pod{unclean, runs, live}), true)
	c.MakePresent(dead)
	c.MakePresent(dead)
	expect(t, "present again", slices.Equal(c.Present(), []*Pod{unclean, runs, live, dead}), true)
}
