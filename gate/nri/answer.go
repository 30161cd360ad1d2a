package nri

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/containerd/nri/pkg/api"
)

// maxRefusal is the longest text that an Event takes.
const maxRefusal = 1024

var errStopping = errors.New("the daemon is stopping")

// timeLeft returns how long the runtime will wait for the answer to a request. Each
// request carries the runtime's limit.
func timeLeft(request context.Context) time.Duration {
	if deadline, ok := request.Deadline(); ok {
		return time.Until(deadline)
	}
	return api.DefaultPluginRequestTimeout
}

// shares divides the runtime's limit. The keeper's context ends first, so that it can
// name the step that failed. A keeper that has not returned by giveUp is overruled. The
// last quarter is for the request's way here and the answer's way back.
func shares(limit time.Duration) (keeper, giveUp time.Duration) {
	giveUp = limit - limit/4
	return giveUp - limit/10, giveUp
}

// inTime returns the result of admit, or an error of its own if that would come too
// late: a runtime that has waited for its whole limit drops the plugin, and goes on.
func inTime(lifetime context.Context, limit time.Duration, admit func(context.Context) error) error {
	if lifetime.Err() != nil {
		return errStopping
	}
	keeperTime, giveUp := shares(limit)
	overdue := time.NewTimer(giveUp)
	defer overdue.Stop()
	ctx, cancel := context.WithTimeout(lifetime, keeperTime)
	defer cancel()

	result := make(chan error, 1)
	go func() { result <- admit(ctx) }()
	select {
	case err := <-result:
		return err
	case <-overdue.C:
		return fmt.Errorf("the daemon gave no answer in %v", giveUp.Round(10*time.Millisecond))
	case <-lifetime.Done():
		return errStopping
	}
}

// refusal returns an error that is sure to reach the runtime as a refusal. It is short
// and valid UTF-8, since an answer that cannot be encoded is never sent. It wraps
// nothing, since a runtime may take a timeout's code for its own limit running out.
func refusal(pluginName string, cause error) error {
	text := fmt.Sprintf("%s holds the pod: %v", pluginName, cause)
	return errors.New(strings.ToValidUTF8(text[:min(len(text), maxRefusal)], "?"))
}
