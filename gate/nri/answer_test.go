package nri

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/containerd/nri/pkg/api"
	"github.com/containerd/nri/pkg/stub"

	"github.com/podenroll/podenroll/clock"
	"github.com/podenroll/podenroll/gate"
)

func TestTheSharesOfTheDefaultLimit(t *testing.T) {
	if keeper, giveUp := shares(timeLeft(context.Background())); keeper != 1300*time.Millisecond || giveUp != 1500*time.Millisecond {
		t.Errorf("the keeper gets %v, and is overruled after %v", keeper, giveUp)
	}
}

func TestTheKeepersTimeFollowsTheRuntimesLimit(t *testing.T) {
	t.Parallel()
	deadlines := make(chan time.Time, 1)
	r, _ := startGate(t, clock.Real(), newKeeper(func(ctx context.Context, _ gate.Sandbox) error {
		deadline, _ := ctx.Deadline()
		deadlines <- deadline
		return nil
	}))
	asked := time.Now()
	must(t, r.runPod(newPod("web")))
	if got := (<-deadlines).Sub(asked); got <= api.DefaultPluginRequestTimeout {
		t.Errorf("the keeper got %v of %v", got, runtimeLimit)
	}
}

func TestASlowKeeperHoldsThePod(t *testing.T) {
	t.Parallel()
	for name, ask := range questions {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, _ := startGate(t, clock.Real(), newKeeper(func(ctx context.Context, sandbox gate.Sandbox) error {
				if sandbox.Name == "stuck" {
					<-t.Context().Done()
					return nil
				}
				<-ctx.Done()
				return fmt.Errorf("tc.attach: %w", ctx.Err())
			}))
			wantRefusal(t, ask(r, newPod("stuck")), "the daemon gave no answer in")
			// The plugin is still connected, and a keeper that heeds its context is heard.
			wantRefusal(t, ask(r, newPod("slow")), "tc.attach: context deadline exceeded")
		})
	}
}

// plainPlugin gives the runtime a keeper's word as it is, whenever it comes.
type plainPlugin struct{ keeper gate.Keeper }

func (p plainPlugin) RunPodSandbox(ctx context.Context, _ *api.PodSandbox) error {
	return p.keeper.Admit(ctx, gate.Sandbox{})
}

func startPlainPlugin(t *testing.T, k gate.Keeper) (*runtime, stub.Stub) {
	r := newRuntime(t)
	r.listen()
	client, err := stub.New(plainPlugin{k}, stub.WithSocketPath(r.socket()), stub.WithPluginName("plain"), stub.WithPluginIdx("10"))
	must(t, err)
	must(t, client.Start(context.Background()))
	t.Cleanup(client.Stop)
	r.awaitPlugin()
	return r, client
}

// The controls: what the runtime makes of a plugin that takes no care.
func TestAPlainPluginLetsThePodRun(t *testing.T) {
	t.Parallel()
	t.Run("unless it refuses in time", func(t *testing.T) {
		t.Parallel()
		r, _ := startPlainPlugin(t, newKeeper(always(errors.New("not enforced"))))
		wantRefusal(t, r.runPod(newPod("web")), "not enforced")
	})
	t.Run("if it is late", func(t *testing.T) {
		t.Parallel()
		r, _ := startPlainPlugin(t, newKeeper(stuckUntil(t.Context().Done())))
		must(t, r.runPod(newPod("web")))
	})
	t.Run("if its refusal is not UTF-8", func(t *testing.T) {
		t.Parallel()
		r, _ := startPlainPlugin(t, newKeeper(always(errors.New("eth\xff"))))
		must(t, r.runPod(newPod("web")))
	})
	t.Run("if it stops before it answers", func(t *testing.T) {
		t.Parallel()
		k := newKeeper(stuckUntil(t.Context().Done()))
		r, client := startPlainPlugin(t, k)
		answer := make(chan error, 1)
		go func() { answer <- r.runPod(newPod("web")) }()
		receive(t, "Admit", k.asked)
		client.Stop()
		must(t, receive(t, "the answer", answer))
	})
}

func TestAnyTextOfARefusalArrives(t *testing.T) {
	t.Parallel()
	texts := map[string]string{"not UTF-8": "eth\xff", "too long for a message": "eth" + strings.Repeat("ü", 3<<20)}
	r, _ := startGate(t, clock.Real(), newKeeper(func(_ context.Context, sandbox gate.Sandbox) error { return errors.New(texts[sandbox.Name]) }))
	for name := range texts {
		wantRefusal(t, r.runPod(newPod(name)), "holds the pod: eth")
	}
}

func TestADaemonThatStopsRefusesTheOpenQuestion(t *testing.T) {
	t.Parallel()
	for name, ask := range questions {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			k := newKeeper(stuckUntil(t.Context().Done()))
			r, d := startGate(t, clock.Real(), k)
			answer := make(chan error, 1)
			go func() { answer <- ask(r, newPod("web")) }()
			receive(t, "Admit", k.asked)
			d.stop()
			wantRefusal(t, receive(t, "the answer", answer), "the daemon is stopping")
		})
	}
}
