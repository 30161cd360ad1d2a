package fsm

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/clock"
	"github.com/podenroll/podenroll/retry"
)

// Settings tune the machine. A field that is zero takes its value from
// [DefaultSettings].
type Settings struct {
	// Retry is each pod's backoff.
	Retry retry.Policy
	// Verify is the longest time between two drift checks of a pod. Retry's
	// jitter only shortens it.
	Verify time.Duration
	// Timeout bounds one call of the backend or the annotator. The call's context
	// ends then; on the real clock, that is also its Deadline.
	Timeout time.Duration
	// Workers bounds the backend calls that run at once. A call that has run for
	// 100 ms no longer counts, so stuck pods cannot take every place. A check that
	// hangs so also lends a place to the checks that wait behind it.
	Workers int
	// Writers bounds the pods whose turn it is at the API server. Keep Writers
	// divided by the client's requests per second well below Timeout.
	Writers int
}

// DefaultSettings returns the default retry policy, a drift check and a timeout
// of 10 s, 8 workers and 4 writers.
func DefaultSettings() Settings {
	return Settings{Retry: retry.DefaultPolicy(), Verify: 10 * time.Second, Timeout: 10 * time.Second, Workers: 8, Writers: 4}
}

// WithDefaults returns the settings as a machine uses them: each field that is
// zero has its value from [DefaultSettings].
func (s Settings) WithDefaults() Settings {
	d := DefaultSettings()
	return Settings{
		Retry:   cmp.Or(s.Retry, d.Retry),
		Verify:  cmp.Or(s.Verify, d.Verify),
		Timeout: cmp.Or(s.Timeout, d.Timeout),
		Workers: cmp.Or(s.Workers, d.Workers),
		Writers: cmp.Or(s.Writers, d.Writers),
	}
}

func (s Settings) validate() error {
	if err := s.Retry.Validate(); err != nil {
		return fmt.Errorf("fsm: Settings.Retry: %w", err)
	}
	return cmp.Or(
		notNegative("Settings.Verify", s.Verify), notNegative("Settings.Timeout", s.Timeout),
		notNegative("Settings.Workers", s.Workers), notNegative("Settings.Writers", s.Writers),
	)
}

func notNegative[T int | time.Duration](field string, value T) error {
	if value < 0 {
		return fmt.Errorf("fsm: %s must not be negative, not %v", field, value)
	}
	return nil
}

// Config configures a [Machine]. It needs one of Backend and Dataplane, and an Annotator unless
// NoAnnotation or Observe is set.
type Config struct {
	// Backend is a dataplane with the same three parts for every pod.
	Backend backend.Backend
	// Dataplane is one with plans and steps.
	Dataplane backend.Dataplane
	// Annotator marks the pods.
	Annotator Annotator
	// NoAnnotation, in place of an Annotator, has the machine neither read nor write one. A pod
	// that is enforced still ends in [Annotated].
	NoAnnotation bool
	// Observe has the machine only look, and tell in [Status.Would] what it would do. Every pod
	// stays [Unmanaged], and Enroll and Uninstall fail. Give it a dataplane that writes nothing
	// when it is opened or asked.
	Observe bool
	// Settings tune retries, checks and concurrency.
	Settings Settings

	// Classify tells permanent errors and a server's retry-after. It runs under
	// the machine's lock. Nil means [retry.Classify].
	Classify retry.Classifier
	// Clock times everything. Nil means the real clock.
	Clock clock.Clock
	// Rand returns numbers in [0, 1) for the jitter. It runs under the machine's
	// lock. Nil means math/rand/v2.
	Rand func() float64

	// Logger gets each [Notice]. Nil means slog.Default.
	Logger *slog.Logger
	// OnTransition, if set, sees every change of state, in order, on a goroutine
	// of its own. It may call the machine. If it is slow, nothing waits for it:
	// once it is 65,536 behind, the oldest are dropped and counted in
	// [Stats.Dropped].
	OnTransition func(Transition)
	// OnNotice, if set, sees every [Notice] on the same terms.
	OnNotice func(Notice)

	// Record is the most inputs that the flight recorder keeps: see
	// [Machine.Recording]. Zero turns it off. An input takes about 15 bytes. However small
	// Record is, the recorder also takes up to about 500 bytes for each pod, and a few
	// kilobytes for one that keeps failing.
	Record int
}

func (c Config) validate() error {
	switch {
	case c.Backend == nil && c.Dataplane == nil:
		return errors.New("fsm: Config.Backend is nil, and so is Config.Dataplane")
	case c.Backend != nil && c.Dataplane != nil:
		return errors.New("fsm: Config.Backend and Config.Dataplane exclude each other")
	case c.Annotator == nil && !c.NoAnnotation && !c.Observe:
		return errors.New("fsm: Config.Annotator is nil; to do without one, set Config.NoAnnotation")
	case c.Annotator != nil && c.NoAnnotation:
		return errors.New("fsm: Config.Annotator and Config.NoAnnotation exclude each other")
	}
	return nil
}

// CoreConfig configures a [Core]. Its fields are those of [Config], except that
// a nil Rand means a fixed sequence.
type CoreConfig struct {
	Settings Settings
	Classify retry.Classifier
	Rand     func() float64
	Record   int

	NoAnnotation, Observe bool
}
