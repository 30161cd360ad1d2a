package nri

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/containerd/nri/pkg/api"
	"github.com/containerd/nri/pkg/stub"

	"github.com/podenroll/podenroll/gate"
	"github.com/podenroll/podenroll/retry"
)

// listedTimeout is the keeper's time for a listed sandbox, for which nothing waits.
const listedTimeout = 30 * time.Second

// plugin handles the runtime's requests in one session.
type plugin struct {
	*session
	// lifetime ends with the session, or when the daemon is told to stop.
	lifetime context.Context
	// runtime is what Configure was told, or nil before that.
	runtime      atomic.Pointer[runtimeInfo]
	synchronized chan struct{}
}

// The stub finds the methods by these interfaces.
var _ interface {
	stub.ConfigureInterface
	stub.SynchronizeInterface
	stub.RunPodInterface
	stub.ValidateContainerAdjustmentInterface
	stub.CreateContainerInterface
	stub.StopPodInterface
	stub.RemovePodInterface
} = (*plugin)(nil)

// Configure returns the requests that the plugin wants.
func (p *plugin) Configure(_ context.Context, _, name, version string) (api.EventMask, error) {
	containerEvent := api.Event_CREATE_CONTAINER
	if p.validates {
		containerEvent = api.Event_VALIDATE_CONTAINER_ADJUSTMENT
	}
	var events api.EventMask
	events.Set(api.Event_RUN_POD_SANDBOX, containerEvent, api.Event_STOP_POD_SANDBOX, api.Event_REMOVE_POD_SANDBOX)
	p.runtime.Store(&runtimeInfo{name, version})
	return events, nil
}

// Synchronize gets the sandboxes that the runtime already has. One that was started
// while no plugin was connected has had no RunPodSandbox, and will get none.
func (p *plugin) Synchronize(_ context.Context, pods []*api.PodSandbox, _ []*api.Container) ([]*api.ContainerUpdate, error) {
	var ids []string
	for _, pod := range pods {
		ids = append(ids, pod.GetId())
	}
	p.sandboxes.releaseAllBut(ids)

	for _, pod := range pods {
		if !isDead(pod) && !p.passesUnasked(pod) {
			p.startEnrolling(pod)
		}
	}
	select {
	case p.synchronized <- struct{}{}:
	default:
	}
	return nil, nil
}

// RunPodSandbox comes once the sandbox has its network. After an error the runtime
// removes the sandbox, and the kubelet tries again with a new one.
func (p *plugin) RunPodSandbox(ctx context.Context, pod *api.PodSandbox) error {
	return p.answer(ctx, pod, gate.Starting)
}

// ValidateContainerAdjustment comes last in the creation of a container. It is the one
// request that fails closed: if the plugin is late or dies, the container is refused.
//
// StartContainer would come later still, but its refusal counts as a run that failed,
// and ends a pod that never restarts.
func (p *plugin) ValidateContainerAdjustment(ctx context.Context, request *api.ValidateContainerAdjustmentRequest) error {
	return p.answer(ctx, request.GetPod(), gate.Rechecking)
}

// CreateContainer takes the validation's place in a runtime that has none.
func (p *plugin) CreateContainer(ctx context.Context, pod *api.PodSandbox, _ *api.Container) (*api.ContainerAdjustment, []*api.ContainerUpdate, error) {
	return nil, nil, p.answer(ctx, pod, gate.Rechecking)
}

func (p *plugin) StopPodSandbox(_ context.Context, pod *api.PodSandbox) error {
	p.release(pod)
	return nil
}

func (p *plugin) RemovePodSandbox(_ context.Context, pod *api.PodSandbox) error {
	p.release(pod)
	return nil
}

func (p *plugin) release(pod *api.PodSandbox) {
	if !p.passesUnasked(pod) {
		p.sandboxes.release(gate.Sandbox{PodUID: pod.GetUid(), ID: pod.GetId()})
	}
}

func (p *plugin) passesUnasked(pod *api.PodSandbox) bool {
	return usesHostNetwork(pod) || slices.Contains(p.config.Exempt, pod.GetNamespace())
}

// answer returns nil, or the refusal that the pod's Events will show.
func (p *plugin) answer(request context.Context, pod *api.PodSandbox, occasion gate.Occasion) error {
	if p.passesUnasked(pod) {
		return nil
	}
	sandbox, err := describe(pod, occasion)
	if err == nil {
		p.sandboxes.add(sandbox)
		err = inTime(p.lifetime, timeLeft(request), func(ctx context.Context) error { return p.sandboxes.admit(ctx, sandbox) })
	}
	if err == nil {
		return nil
	}
	// A log that blocks must not make the answer late.
	go p.config.Logger.Warn("holding a pod", "namespace", pod.GetNamespace(), "name", pod.GetName(), "error", err.Error())
	return refusal(p.config.Name, err)
}

// startEnrolling asks the keeper about a listed sandbox in the background. It tries
// several times, since a daemon that has just started may not know the pod yet.
func (p *plugin) startEnrolling(pod *api.PodSandbox) {
	logger := p.config.Logger.With("namespace", pod.GetNamespace(), "name", pod.GetName())
	sandbox, err := describe(pod, gate.Listed)
	if err != nil {
		logger.Warn("cannot enroll a listed sandbox", "error", err.Error())
		return
	}
	ctx, cancel := context.WithCancel(p.lifetime)
	p.sandboxes.addListed(sandbox, cancel)

	retrier := retry.Startup()
	retrier.Clock = p.timers
	go func() {
		defer cancel()
		err := retrier.Do(ctx, func(ctx context.Context) error {
			ctx, cancel := context.WithTimeout(ctx, listedTimeout)
			defer cancel()
			return p.sandboxes.admit(ctx, sandbox)
		})
		if err != nil && ctx.Err() == nil {
			logger.Warn("cannot enroll a listed sandbox", "error", err.Error())
		}
	}()
}
