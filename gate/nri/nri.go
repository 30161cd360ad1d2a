// Package nri is the gate for nodes whose CNI configuration is not yours to change: a
// plugin of the container runtime's Node Resource Interface (NRI).
//
// [Run] connects to the runtime, which then asks before it starts a sandbox and before
// it creates each container. A [gate.Keeper] answers.
//
// NRI fails open. While no plugin is connected the runtime starts pods unasked, unless
// its configuration lists the plugin under required_plugins. docs/reference/gate-nri.md is the
// manual.
package nri

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/podenroll/podenroll/clock"
	"github.com/podenroll/podenroll/gate"
	"github.com/podenroll/podenroll/internal/backoff"
	"github.com/podenroll/podenroll/retry"
)

// DefaultSocket is where a runtime listens for plugins, unless it is told otherwise.
const DefaultSocket = "/var/run/nri/nri.sock"

// Config is what [Run] needs beside a keeper. The zero Config works.
type Config struct {
	// Socket is the runtime's NRI socket. Empty means [DefaultSocket].
	Socket string
	// Name is the plugin's name, as required_plugins must list it. Empty means
	// "podenroll".
	Name string
	// Exempt lists the namespaces whose pods pass without a question to the keeper.
	Exempt []string
	// Logger gets connections, their losses, and refusals. Nil means [slog.Default].
	Logger *slog.Logger
	// OnReady, if set, is called once, in a goroutine of its own, when the runtime has
	// first taken the plugin on.
	OnReady func()
}

// reconnectPolicy keeps the waits short, since pods start unasked during each.
var reconnectPolicy = retry.Policy{Initial: 50 * time.Millisecond, Factor: 2, Fast: 5, Period: time.Second, Jitter: 0.1}

// refusalsAsProof is how many refusals in a row show that an unknown runtime has no validators.
const refusalsAsProof = 5

// Run answers the runtime's questions with the keeper's word until ctx ends, and then
// returns nil. It waits for a runtime that is not there, and connects again whenever
// the connection is lost. Its only error is for a nil keeper.
//
// Run does not wait for a call of the keeper that outlasts its context.
func Run(ctx context.Context, keeper gate.Keeper, config Config) error {
	return run(ctx, clock.Real(), keeper, config)
}

func run(ctx context.Context, timers clock.Clock, keeper gate.Keeper, config Config) error {
	if keeper == nil {
		return errors.New("nri: the keeper is nil")
	}
	config = config.withDefaults()
	logger := config.Logger.With("socket", config.Socket)
	sandboxes := newLedger(keeper)
	announce := sync.OnceFunc(func() { go config.OnReady() })

	var failures backoff.Backoff
	connect := func(validates bool) error {
		s := &session{config: config, timers: timers, sandboxes: sandboxes, validates: validates}
		return s.serve(ctx, func() {
			failures.Reset()
			logger.Info("the NRI gate is in place", "plugin", config.Name)
			if !validates {
				logger.Warn("the runtime takes no NRI validator, so it lets pods run whenever the daemon is down or late")
			}
			announce()
		})
	}
	for {
		err := connect(true)
		// A runtime from before validators hangs up on a plugin that wants to be one. Any
		// runtime does so after a late answer, so once is no proof.
		for refusals := 1; refusals < refusalsAsProof && errors.Is(err, errEventsRefused); refusals++ {
			err = connect(true)
		}
		if errors.Is(err, errEventsRefused) {
			err = connect(false)
		}
		if ctx.Err() != nil {
			return nil //nolint:nilerr // the end of ctx is the way to stop
		}
		wait := failures.Next(reconnectPolicy, backoff.Failure{}, rand.Float64())
		if attempt := failures.Failures(); isWorthLogging(attempt) {
			logger.Warn("the NRI gate is not in place", "attempt", attempt, "error", err.Error())
		}
		_ = clock.SleepUntil(ctx, timers, timers.Now().Add(wait)) // if ctx has ended, so does the next session
	}
}

// isWorthLogging picks the first failure in a row, and then about one a minute.
func isWorthLogging(attempt int) bool { return attempt%60 == 1 }

func (c Config) withDefaults() Config {
	c.Socket = cmp.Or(c.Socket, DefaultSocket)
	c.Name = cmp.Or(c.Name, "podenroll")
	c.Exempt = slices.Clone(c.Exempt)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	if c.OnReady == nil {
		c.OnReady = func() {}
	}
	return c
}
