package nri

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"

	"github.com/containerd/nri/pkg/adaptation"
	"github.com/containerd/nri/pkg/api"
	"github.com/containerd/nri/pkg/stub"
	validator "github.com/containerd/nri/plugins/default-validator"
	"github.com/containerd/ttrpc"

	"github.com/podenroll/podenroll/clock"
	"github.com/podenroll/podenroll/gate"
)

const tolerateMissing = "tolerate-missing-nri-plugins.noderesource.dev"

// newStrictRuntime is configured as docs/reference/gate-nri.md says.
func newStrictRuntime(t *testing.T) *runtime {
	r := newRuntimeWith(t, []adaptation.Option{adaptation.WithDefaultValidator(&validator.DefaultValidatorConfig{
		Enable: true, RequiredPlugins: []string{"podenroll"}, TolerateMissingAnnotation: tolerateMissing,
	})})
	r.listen()
	return r
}

func TestARequiredPluginHoldsContainersWhileItIsAway(t *testing.T) {
	t.Parallel()
	r := newStrictRuntime(t)
	web, agent := newPod("web"), newPod("agent")
	agent.Annotations = map[string]string{tolerateMissing: "true"}
	must(t, r.runPod(web))
	wantRefusal(t, r.createContainer(web), `required plugin "podenroll" not present`)
	must(t, r.createContainer(agent))

	r.restart(web)
	k := newKeeper(nil)
	r.connect(clock.Real(), k)
	listed := receive(t, "Admit", k.asked)
	must(t, r.createContainer(web))
	if checked := receive(t, "Admit", k.asked); listed.Occasion != gate.Listed || checked.Occasion != gate.Rechecking {
		t.Errorf("the keeper was asked about %+v, and then %+v", listed, checked)
	}
}

// createWhileThePluginDies cuts the connection once the keeper has been asked.
func createWhileThePluginDies(t *testing.T, r *runtime, k *keeper) error {
	answer := make(chan error, 1)
	go func() { answer <- r.createContainer(newPod("web")) }()
	receive(t, "Admit", k.asked)
	r.restart()
	return receive(t, "the answer", answer)
}

// creatingPlugin checks a container in CreateContainer, and not as a validator.
type creatingPlugin struct{ keeper gate.Keeper }

func (p creatingPlugin) CreateContainer(ctx context.Context, _ *api.PodSandbox, _ *api.Container) (*api.ContainerAdjustment, []*api.ContainerUpdate, error) {
	return nil, nil, p.keeper.Admit(ctx, gate.Sandbox{})
}

func TestADaemonThatDiesWhileItIsAskedLetsNoContainerRun(t *testing.T) {
	t.Parallel()
	k := newKeeper(stuckUntil(t.Context().Done()))
	r := newStrictRuntime(t)
	r.connect(newFakeClock(), k) // on this clock it does not come back
	wantRefusal(t, createWhileThePluginDies(t, r, k), "podenroll")
	wantRefusal(t, r.createContainer(newPod("web")), "podenroll")

	// The control: required_plugins alone does not see to that.
	r = newStrictRuntime(t)
	client, err := stub.New(creatingPlugin{k}, stub.WithSocketPath(r.socket()), stub.WithPluginName("podenroll"), stub.WithPluginIdx("10"))
	must(t, err)
	must(t, client.Start(context.Background()))
	defer client.Stop()
	r.awaitPlugin()
	must(t, createWhileThePluginDies(t, r, k))
}

// refuseValidators makes a runtime treat a subscription as NRI 0.9 and earlier do.
func refuseValidators(ctx context.Context, request *ttrpc.Request, response *ttrpc.Response, _ *ttrpc.UnaryClientInfo, invoke ttrpc.Invoker) error {
	if err := invoke(ctx, request, response); err != nil || request.Method != "Configure" {
		return err
	}
	var subscription api.ConfigureResponse
	if err := subscription.UnmarshalVT(response.Payload); err != nil {
		return err
	}
	if events := api.EventMask(subscription.Events); events.IsSet(api.Event_VALIDATE_CONTAINER_ADJUSTMENT) {
		return errors.New("invalid plugin events")
	}
	return nil
}

func TestARuntimeWithoutValidatorsIsGatedToo(t *testing.T) {
	t.Parallel()
	r := newRuntimeWith(t, []adaptation.Option{
		adaptation.WithTTRPCOptions([]ttrpc.ClientOpts{ttrpc.WithUnaryClientInterceptor(refuseValidators)}, nil),
	})
	r.listen()
	d := r.connect(newFakeClock(), newKeeper(always(errors.New("not enforced"))))
	d.awaitLog(t, "takes no NRI validator")
	for _, ask := range questions {
		wantRefusal(t, ask(r, newPod("web")), "not enforced")
	}
}

func TestALateHandshakeDoesNotEndTheValidator(t *testing.T) {
	t.Parallel()
	var handshakes atomic.Int32
	late := func(ctx context.Context, request *ttrpc.Request, response *ttrpc.Response, _ *ttrpc.UnaryClientInfo, invoke ttrpc.Invoker) error {
		err := invoke(ctx, request, response)
		if request.Method == "Configure" && handshakes.Add(1) < refusalsAsProof {
			return context.DeadlineExceeded
		}
		return err
	}
	r := newRuntimeWith(t, []adaptation.Option{adaptation.WithTTRPCOptions([]ttrpc.ClientOpts{ttrpc.WithUnaryClientInterceptor(late)}, nil)})
	r.listen()
	k := newKeeper(stuckUntil(t.Context().Done()))
	r.connect(newFakeClock(), k)
	wantRefusal(t, createWhileThePluginDies(t, r, k), "podenroll")
}

func TestWhichRuntimesAreKnownToHaveValidators(t *testing.T) {
	for runtime, want := range map[runtimeInfo]bool{
		{"containerd", "v2.2.10"}: true, {"containerd", "2.10.0+unknown"}: true, {"containerd", "3.0"}: true,
		{"containerd", "v2.1.4"}: false, {"containerd", "1.7.27"}: false, {"containerd", "main"}: false, {"cri-o", "2.2"}: false,
	} {
		if runtime.hasValidators() != want {
			t.Errorf("%v: got %v", runtime, !want)
		}
	}
}
