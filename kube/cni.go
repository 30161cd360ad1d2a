package kube

import (
	"context"
	"errors"
	"fmt"
	"net/netip"

	"github.com/podenroll/podenroll/fsm"
)

// Enroll answers a CNI ADD, given the plugin's K8S_POD_UID and CNI_NETNS and the
// IPs of the previous result, of which a wanted pod needs at least one. If the
// policy wants the pod, it returns true once the pod is enforced in that sandbox,
// so that no container starts before. If not, it returns false and no error.
//
// It waits for the informers to deliver the pod and its namespace, and for the policy
// to decide, and makes no request of its own. Give ctx a deadline, and fail the ADD on
// any error: the kubelet will try again. [Enroller.Admit] also lets a static pod start
// that has no mirror.
func (e *Enroller) Enroll(ctx context.Context, uid, netnsPath string, ips []netip.Addr) (enforced bool, err error) {
	if err := e.checkRequest(uid); err != nil {
		return false, err
	}
	asked := e.config.Machine.Clock.Now()
	enforced, err = e.enrollOnceDecided(ctx, uid, netnsPath, ips)
	e.recordAnswer(fsm.Pod{UID: uid}, asked, enforced, err)
	return enforced, err
}

// checkRequest fails for a call of Enroll or Admit that can never succeed.
func (e *Enroller) checkRequest(uid string) error {
	switch {
	case uid == "":
		return errors.New("kube: enroll: the pod's UID is empty")
	case e.config.Machine.Observe:
		return fmt.Errorf("kube: enroll %q: %w", uid, errObserving)
	}
	return nil
}

func (e *Enroller) enrollOnceDecided(ctx context.Context, uid, netnsPath string, ips []netip.Addr) (enforced bool, err error) {
	var pod fsm.Pod
	err = e.awaitSource(ctx, uid, nil, func() bool {
		pod = e.source.lookup(uid)
		return pod.Intent != fsm.Unknown
	})
	if err != nil {
		return false, err
	}
	return e.enroll(ctx, pod, netnsPath, ips)
}

// enroll has a pod enforced in a sandbox, unless it is unwanted.
func (e *Enroller) enroll(ctx context.Context, pod fsm.Pod, netnsPath string, ips []netip.Addr) (enforced bool, err error) {
	uid := pod.UID
	select {
	case <-e.stopped: // what the source knows is out of date
		return false, fmt.Errorf("kube: enroll %q: %w", uid, fsm.ErrStopped)
	default:
	}
	if pod.Intent == fsm.Unwanted {
		return false, nil
	}
	// Machine.Enroll makes a pod wanted, whatever the machine knew:
	//  1. The lookup finds the pod wanted.
	//  2. The source tells the machine of an opt-out, another plan, or a deletion.
	//  3. Machine.Enroll overrides that. So the source tells it once more.
	defer e.source.retell(&pod)
	pod.NetnsPath, pod.IPs = netnsPath, unmapped(ips)
	err = e.machine.Enroll(ctx, pod)
	if errors.Is(err, fsm.ErrNotWanted) {
		// Only an opt-out lets the pod through: a static pod outlives its mirror.
		if e.source.lookup(uid).Intent == fsm.Unwanted {
			return false, nil
		}
	}
	return err == nil, err
}
