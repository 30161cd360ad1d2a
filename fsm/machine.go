package fsm

import (
	"cmp"
	"context"
	"log/slog"
	"math/rand/v2"
	"sync"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/clock"
	"github.com/podenroll/podenroll/fsm/internal/workers"
)

// Machine runs a [Core] in a daemon. Its methods are safe for concurrent use,
// and none but Run, Enroll and Uninstall ever waits for I/O. Events may be sent
// before Run; the calls that they need start with it.
type Machine struct {
	dataplane backend.Dataplane
	watcher   backend.Watcher // or nil
	annotator Annotator
	clock     clock.Clock
	realClock bool
	logger    *slog.Logger

	// driver holds a token while Run or Uninstall drives the Core.
	driver chan struct{}

	mu               sync.Mutex
	core             *Core
	run              *run // nil while nothing drives
	running, stopped bool // Run is in progress; Run has returned
	waiters          map[string][]*waiter
	uninstalled      chan struct{} // closed once it is so; nil if nobody has asked
	// expirable has what ends each call's context, unless the clock is the real one.
	expirable map[uint64]context.CancelCauseFunc
	// spare is the job for the next call that needs a worker of its own, and finished one that
	// may follow it, or nil.
	spare, finished *job
	// ended has the sessions that unlock is to close.
	ended []backend.Session

	goroutines    workers.Group
	transitions   *workers.Feed[Transition]
	notices, logs *workers.Feed[Notice]
}

// observerBacklog is how far an observer may fall behind.
const observerBacklog = 1 << 16

// New returns a Machine that knows no pod. It starts no goroutine.
func New(config Config) (*Machine, error) {
	if err := config.validate(); err != nil {
		return nil, err
	}
	m := &Machine{
		dataplane: config.Dataplane,
		watcher:   watcherOf(&config),
		annotator: config.Annotator,
		clock:     cmp.Or(config.Clock, clock.Real()),
		logger:    cmp.Or(config.Logger, slog.Default()),
		spare:     &job{},
		driver:    make(chan struct{}, 1),
		waiters:   map[string][]*waiter{},
		expirable: map[uint64]context.CancelCauseFunc{},
	}
	if config.Backend != nil {
		m.dataplane = backend.FromBackend(config.Backend)
	}
	m.transitions = workers.NewFeed(&m.goroutines, config.OnTransition, observerBacklog, m.logger)
	m.notices = workers.NewFeed(&m.goroutines, config.OnNotice, observerBacklog, m.logger)
	m.logs = workers.NewFeed(&m.goroutines, m.log, observerBacklog, m.logger)
	m.realClock = m.clock == clock.Real()
	if config.Rand == nil {
		config.Rand = rand.Float64
	}
	var err error
	m.core, err = NewCore(CoreConfig{
		Settings: config.Settings, Classify: config.Classify, Rand: config.Rand, Record: config.Record,
		NoAnnotation: config.NoAnnotation, Observe: config.Observe,
	}, m.clock.Now())
	if err != nil {
		return nil, err
	}
	m.core.transitionsUnread = config.OnTransition == nil
	return m, nil
}

// Update tells the machine a pod's latest state. Send the updates of one name in
// the order in which they happened, as an informer does. An update that changes
// nothing relevant costs no call and does not touch the pod's backoff. The error
// names an invalid field.
func (m *Machine) Update(pod Pod) error {
	m.mu.Lock()
	defer m.unlock()
	relevant, err := m.core.admitUpdate(&pod)
	if relevant {
		now := m.clock.Now()
		m.core.update(now, &pod)
		m.dispatch(now)
	}
	return err
}

// Delete tells the machine that a pod's API object is gone. The pod keeps its
// programs for as long as its sandbox runs. An unknown UID is ignored.
func (m *Machine) Delete(uid string) {
	m.mu.Lock()
	defer m.unlock()
	now := m.clock.Now()
	m.core.Delete(now, uid)
	m.dispatch(now)
}

// Synced declares that Update has been called for every pod on the node. Only
// then are the leftovers of other pods pruned.
func (m *Machine) Synced() {
	m.mu.Lock()
	defer m.unlock()
	now := m.clock.Now()
	m.core.Synced(now)
	m.dispatch(now)
}

// Retry ends a pod's wait and forgets its failures; a pod that has converged is
// checked. It reports whether the machine knows the pod.
func (m *Machine) Retry(uid string) bool {
	m.mu.Lock()
	defer m.unlock()
	now := m.clock.Now()
	known := m.core.Retry(now, uid)
	m.dispatch(now)
	return known
}

// Lost declares that a part is gone, whatever an inspection says, as when a proxy has restarted
// and forgotten its pods. It is about one pod or, if uid is empty, about all. Each that is wanted
// ends its wait, and has the part set up again if its plan has it.
func (m *Machine) Lost(part, uid string) {
	m.mu.Lock()
	defer m.unlock()
	now := m.clock.Now()
	m.core.Lost(now, part, uid)
	m.dispatch(now)
}

// Status returns what the machine knows about a pod. For a pod that it does not
// hold, that is the zero Status, whose State is [Unmanaged], and false.
func (m *Machine) Status(uid string) (Status, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.core.Status(uid)
}

// Statuses returns the status of every pod, by namespace and name.
func (m *Machine) Statuses() []Status {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.core.Statuses()
}

// History returns a pod's last 16 transitions, oldest first.
func (m *Machine) History(uid string) []Transition {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.core.History(uid)
}

// Stats sums up all pods, for metrics and readiness.
func (m *Machine) Stats() Stats {
	m.mu.Lock()
	defer m.mu.Unlock()
	stats := m.core.Stats()
	stats.Time = m.clock.Now()
	stats.Dropped = m.transitions.Dropped() + m.notices.Dropped() + m.logs.Dropped()
	return stats
}

// Audit is [Core.Audit], for the Core inside.
func (m *Machine) Audit() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.core.Audit()
}
