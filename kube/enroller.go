package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"

	"github.com/podenroll/podenroll/fsm"
)

// Enroller keeps the wanted pods of one node enrolled. It is safe for concurrent
// use.
type Enroller struct {
	config     Config
	machine    *fsm.Machine
	writer     *writer
	source     *source
	conditions *conditions
	events     atomic.Pointer[events] // nil unless Run is sending them

	// busy is held by Run and by Uninstall, and guards used.
	busy    sync.Mutex
	used    bool
	stopped chan struct{} // closed when Run returns, or Uninstall is called instead
}

// New returns an Enroller, or an error that names the invalid field. It makes no
// request and starts no goroutine.
func New(config Config) (*Enroller, error) {
	config = config.withDefaults()
	if err := config.validate(); err != nil {
		return nil, err
	}
	mark, err := parseAnnotation(config.Annotation)
	if err != nil {
		return nil, err
	}
	e := &Enroller{
		config:  config,
		writer:  &writer{client: config.Client, manager: config.Component, mark: mark, viaStatus: config.ViaStatus},
		stopped: make(chan struct{}),
	}
	machine := config.Machine
	machine.Annotator, machine.OnNotice = e.writer, e.onNotice
	if config.Condition != "" {
		machine.OnTransition = e.onTransition
	}
	if e.machine, err = fsm.New(machine); err != nil {
		return nil, err
	}
	e.source = newSource(config, mark, e.machine)
	e.conditions = &conditions{config: config, writer: e.writer, source: e.source, machine: e.machine, wake: make(chan struct{}, 1)}
	return e, nil
}

// Machine returns the state machine, for its statuses, statistics and retries.
// The Enroller runs it, and sends it all events.
func (e *Enroller) Machine() *fsm.Machine { return e.machine }

func (e *Enroller) onNotice(n fsm.Notice) {
	if n.Kind == fsm.NoticeUnprotected {
		e.conditions.poke()
	}
	if events := e.events.Load(); events != nil {
		events.notice(n)
	}
	if observe := e.config.Machine.OnNotice; observe != nil {
		observe(n)
	}
}

func (e *Enroller) onTransition(t fsm.Transition) {
	e.conditions.poke()
	if observe := e.config.Machine.OnTransition; observe != nil {
		observe(t)
	}
}

// Run enrolls pods until ctx ends, and then returns nil. Programs, annotations
// and conditions stay as they are. An Enroller runs once.
//
// Once ctx has ended, Run waits up to a second for requests and informers that
// ignore it. What they deliver after Run has returned is dropped.
//
// Run fails if the API server cannot be used at the start: at once, naming each
// missing permission, if it is ready and refuses to list or watch; otherwise
// with the last error when [Config.Startup] is spent. Later outages, and refused
// writes, are retried for ever.
func (e *Enroller) Run(ctx context.Context) error {
	if !e.busy.TryLock() {
		return errors.New("kube: Run or Uninstall is in progress")
	}
	defer e.busy.Unlock()
	if e.used {
		return errors.New("kube: the Enroller has already run")
	}
	e.used = true
	defer close(e.stopped)

	// client-go logs to the logger of its context.
	inner, stop := context.WithCancel(logr.NewContextWithSlogLogger(ctx, e.config.Machine.Logger))
	defer stop()
	if !e.config.NoEvents {
		e.events.Store(e.config.startEvents(inner))
		defer e.events.Store(nil)
	}
	machineErr := make(chan error, 1)
	go func() {
		defer stop()
		machineErr <- e.machine.Run(inner)
	}()

	// All else uses the client, and so may outlive Run.
	var running wait.Group
	var intake intake
	defer intake.close()
	if e.config.Condition != "" {
		running.Start(func() { e.conditions.run(inner) })
	}
	watchErr := make(chan error, 1)
	running.Start(func() {
		defer stop()
		err := e.watch(inner, &running, &intake)
		if inner.Err() == nil {
			watchErr <- err
		}
	})
	if !awaitClient(inner, running.Wait) {
		e.config.Machine.Logger.Warn("stopping without waiting for client-go, which ignores the cancel", "waited", stopGrace)
	}
	select {
	case err := <-watchErr:
		return cmp.Or(<-machineErr, err)
	default:
		return <-machineErr
	}
}

// stopGrace is how long a stop waits for client-go. It is real time: nobody
// moves a fake clock for an Enroller that is stopping.
const stopGrace = time.Second

// awaitClient calls do, which uses the client, and reports whether it returned.
// If it has not returned stopGrace after ctx ended, it is left running.
//
// Not all of client-go heeds a context. A watch-list sleeps through its backoff,
// and a request waits for its credential plugin.
func awaitClient(ctx context.Context, do func()) (returned bool) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		do()
	}()
	select {
	case <-done:
		return true
	case <-ctx.Done():
	}
	grace := time.NewTimer(stopGrace)
	defer grace.Stop()
	select {
	case <-done:
		return true
	case <-grace.C:
		return false
	}
}

// intake passes the informers' events on until it is closed. An informer can
// still deliver after its handler was removed, or after Run gave up on it.
type intake struct {
	mu     sync.Mutex
	closed bool
}

// pass calls deliver, unless the intake is closed.
func (i *intake) pass(deliver func()) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if !i.closed {
		deliver()
	}
}

// close returns once no delivery is under way.
func (i *intake) close() {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.closed = true
}

// watch feeds the source until ctx ends.
func (e *Enroller) watch(ctx context.Context, running *wait.Group, intake *intake) error {
	probes := e.config.watchProbes()
	if err := e.config.connect(ctx, probes); err != nil {
		return err
	}
	pods, namespaces, own, err := e.config.informers()
	if err != nil {
		return fmt.Errorf("kube: %w", err)
	}
	podsSeen, err := pods.AddEventHandler(handler(func(name cache.ObjectName, pod *corev1.Pod) {
		intake.pass(func() { e.source.setPod(name, pod) })
	}))
	if err != nil {
		return fmt.Errorf("kube: Config.Pods: %w", err)
	}
	defer func() { _ = pods.RemoveEventHandler(podsSeen) }()
	namespacesSeen, err := namespaces.AddEventHandler(handler(func(name cache.ObjectName, namespace *corev1.Namespace) {
		intake.pass(func() { e.source.setNamespace(name.Name, namespace) })
	}))
	if err != nil {
		return fmt.Errorf("kube: Config.Namespaces: %w", err)
	}
	defer func() { _ = namespaces.RemoveEventHandler(namespacesSeen) }()
	for _, informer := range own {
		running.Start(func() { informer.Run(ctx.Done()) })
	}

	// An informer's own HasSynced is true before its handlers have seen anything.
	delivered := func(context.Context) (bool, error) { return podsSeen.HasSynced() && namespacesSeen.HasSynced(), nil }
	for wait.PollUntilContextTimeout(ctx, 10*time.Millisecond, e.config.Machine.Settings.Timeout, true, delivered) != nil {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		e.config.Machine.Logger.Warn("still waiting for the informers", "podsSynced", podsSeen.HasSynced(), "namespacesSynced", namespacesSeen.HasSynced())
		// The server or a permission may have gone since the probes.
		if err := e.config.connect(ctx, probes); err != nil {
			return err
		}
	}
	intake.pass(e.source.sync)
	<-ctx.Done()
	return nil
}
