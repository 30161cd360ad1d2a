package cluster

import (
	"strconv"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm"
)

// This file has the changes of a pod's API object. Except for ReplaceMirror, none
// does anything to a deleted pod.

// Publish gives a pod's API object a new version, and raises an event.
func (c *Cluster) Publish(pod *Pod) {
	if pod.Deleted {
		return
	}
	c.version++
	pod.Object.Version = c.version
	c.raiseEvent(pod)
}

// SetIntent changes whether the pod should be enrolled.
func (c *Cluster) SetIntent(pod *Pod, intent fsm.Intent) {
	if !pod.Deleted {
		pod.Object.Intent = intent
		c.Publish(pod)
	}
}

// SetPlan changes which plan the pod should have.
func (c *Cluster) SetPlan(pod *Pod, plan string) {
	if !pod.Deleted {
		pod.Object.Plan = plan
		c.Publish(pod)
	}
}

// SetDetails changes the pod's labels and annotations.
func (c *Cluster) SetDetails(pod *Pod, details *backend.Details) {
	if !pod.Deleted {
		pod.Object.Details = details
		c.Publish(pod)
	}
}

// Terminate begins the pod's deletion.
func (c *Cluster) Terminate(pod *Pod) {
	if !pod.Deleted {
		pod.Object.Terminating = true
		c.Publish(pod)
	}
}

// Finish sets the pod's phase to Failed.
func (c *Cluster) Finish(pod *Pod) {
	if pod.Live() {
		pod.Object.Finished = true
		c.Publish(pod)
	}
}

// Delete removes the pod's API object, and leaves its sandboxes.
func (c *Cluster) Delete(pod *Pod) {
	c.Publish(pod)
	pod.Deleted = true
	pod.Unlisted = false
}

// ReportSandbox is the kubelet's status update: the pod runs, in its newest sandbox.
func (c *Cluster) ReportSandbox(pod *Pod) {
	if pod.CanStart() && pod.Truth.Running {
		pod.Object.Finished = false
		c.ShowSandbox(pod)
		c.Publish(pod)
	}
}

// ShowSandbox puts the pod's newest sandbox into its API object, for the next event
// to carry.
func (c *Cluster) ShowSandbox(pod *Pod) {
	pod.Shown = pod.Sandbox(0)
	pod.Object.IPs = pod.Shown.IPs
	pod.Object.NetnsPath = pod.Shown.Path
}

// ReplaceMirror gives a static pod a new API object, which has nothing that was
// written to the old one.
func (c *Cluster) ReplaceMirror(pod *Pod) {
	pod.Deleted = false
	pod.Unlisted = false
	pod.previous = fsm.Pod{}
	pod.Object.MirrorUID = c.nextMirrorUID()
	pod.Object.Annotated = false
	pod.Object.Terminating = false
	c.Publish(pod)
}

func (c *Cluster) nextMirrorUID() string { return "mirror-" + strconv.FormatUint(c.version+1, 10) }

// SetAnnotation sets or removes the annotation. Only a change makes a new version.
func (c *Cluster) SetAnnotation(pod *Pod, annotated bool) {
	if !pod.Deleted && pod.Object.Annotated != annotated {
		pod.previous = pod.Object
		pod.Object.Annotated = annotated
		c.Publish(pod)
	}
}

// Patch is a daemon's write of the annotation: to a name, on the condition that the
// UID is the same. It returns the pod, or [fsm.ErrPodGone].
func (c *Cluster) Patch(target fsm.Pod, annotated bool) (*Pod, error) {
	pod := c.byName[target.String()]
	if pod == nil || pod.Deleted || pod.UID != target.UID || pod.Object.MirrorUID != target.MirrorUID {
		return nil, fsm.ErrPodGone
	}
	c.SetAnnotation(pod, annotated)
	return pod, nil
}

// StaleObject returns the API object with the annotation and the version that it had
// before the annotation last changed, as a lagging cache would show it.
func (pod *Pod) StaleObject() fsm.Pod {
	object := pod.Object
	if pod.previous.Version != 0 {
		object.Annotated = pod.previous.Annotated
		object.Version = pod.previous.Version
	}
	return object
}
