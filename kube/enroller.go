package kube

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/workqueue"

	"github.com/podenroll/podenroll/fsm"
)

// Enroller keeps the wanted pods of one node enrolled. It is safe for concurrent
// use.
type Enroller struct {
	config     Config
	machine    *fsm.Machine
	writer     *writer
	source     *source
	conditions *conditions            // nil without Config.Condition
	audit      *audit                 // nil without Config.Gated
	events     atomic.Pointer[events] // nil unless Run is sending them
	questions  workqueue.TypedInterface[question]

	// busy is held by Run and by Uninstall, and guards used.
	busy    sync.Mutex
	used    bool
	stopped chan struct{} // closed when Run returns, or Uninstall is called instead
}

var errObserving = errors.New("the Enroller only observes: Config.Machine.Observe is set")

// New returns an Enroller, or an error that names the invalid field. It makes no
// request and starts no goroutine.
func New(config Config) (*Enroller, error) {
	config = config.withDefaults()
	if err := config.validate(); err != nil {
		return nil, err
	}
	mark, err := parseAnnotation(config.Annotation, config.Machine.NoAnnotation)
	if err != nil {
		return nil, err
	}
	if config.Machine.Observe {
		config.Condition, config.NoEvents = "", true
	}
	e := &Enroller{
		config:    config,
		writer:    &writer{client: config.Client, manager: config.Component, mark: mark, viaStatus: config.ViaStatus},
		questions: workqueue.NewTyped[question](),
		stopped:   make(chan struct{}),
	}
	machine := config.Machine
	machine.OnNotice = e.onNotice
	if !machine.NoAnnotation && !machine.Observe {
		machine.Annotator = e.writer
	}
	if config.Condition != "" || config.Gated {
		machine.OnTransition = e.onTransition
	}
	e.machine, err = fsm.New(machine)
	if err != nil {
		return nil, err
	}
	e.source = newSource(config, mark, e.machine)
	if machine.Record > 0 {
		e.source.explainer = &explainer{record: e.machine.RecordWhyUnwanted, policy: config.Policy, last: map[string]judged{}}
	}
	if config.Condition != "" {
		e.conditions = newConditions(config, e.writer, e.machine.Status)
		e.source.onPod = e.conditions.setPod
	}
	if config.Gated {
		e.audit = &audit{config: config, status: e.machine.Status, warn: e.warn, pods: map[string]*auditedPod{}}
		e.source.audit = e.audit
	}
	return e, nil
}

// Machine returns the state machine, for its statuses and statistics, and for Retry and
// Lost. The Enroller runs it, and sends it all other events.
func (e *Enroller) Machine() *fsm.Machine { return e.machine }

func (e *Enroller) onNotice(n fsm.Notice) {
	if n.Kind == fsm.NoticeUnprotected && e.conditions != nil {
		e.conditions.enqueue(n.Pod.UID)
	}
	if events := e.events.Load(); events != nil {
		events.notice(n)
	}
	if observe := e.config.Machine.OnNotice; observe != nil {
		observe(n)
	}
}

func (e *Enroller) onTransition(t fsm.Transition) {
	if e.conditions != nil {
		e.conditions.enqueue(t.Pod.UID)
	}
	if e.audit != nil {
		e.audit.check(t.Pod.UID)
	}
	if observe := e.config.Machine.OnTransition; observe != nil {
		observe(t)
	}
}

// warn tells the log and the pod's Events of something that is no failure of a call.
func (e *Enroller) warn(pod fsm.Pod, reason, message string) {
	// A log that blocks must not hold up the gate.
	go e.config.Machine.Logger.Warn("a selected pod is, or was, not enforced", "pod", pod.String(), "reason", reason)
	if events := e.events.Load(); events != nil {
		events.warn(referenceTo(pod), reason, message)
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
	running.Start(func() { e.answerQuestions(inner, &intake) })
	if e.conditions != nil {
		running.Start(func() { e.conditions.run(inner) })
	}
	if e.audit != nil {
		running.Start(func() { e.audit.run(inner) })
	}
	watchErr := make(chan error, 1)
	running.Start(func() {
		defer stop()
		err := e.watch(inner, &running, &intake)
		if inner.Err() == nil {
			watchErr <- err
		}
	})
	returned := awaitClient(inner, running.Wait)
	if !returned {
		e.config.Machine.Logger.Warn("stopping without waiting for client-go, which ignores the cancel", "waited", stopGrace)
	}
	select {
	case err := <-watchErr:
		return cmp.Or(<-machineErr, err)
	default:
		return <-machineErr
	}
}
