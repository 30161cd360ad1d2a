package replay

import (
	"context"
	"fmt"
	"strings"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm"
)

// cluster is the API server and its watch.
type cluster struct {
	pods   []*pod // all there ever were, oldest first
	byUID  map[string]*pod
	byName map[string]*pod // the newest of each name
	newest []*pod          // the same, in the order in which the names were first used

	// These spare a long scenario the walk through all of its dead.
	present []*pod // lacks those that were deleted and clean when a daemon stopped
	unclean map[*pod]bool

	version   uint64
	addresses addresses
	paused    bool
	changed   []*pod    // whose latest version the daemon has yet to get
	outbox    []message // on their way to the daemon
}

// pod is a pod as it really is.
type pod struct {
	name, uid              string
	number                 uint32
	slot                   int // in newest
	predecessor, successor *pod

	// object is its API object, and previous what that said of the annotation
	// before the last change of it.
	object, previous fsm.Pod
	deleted, changed bool
	past             bool // it is not among the present

	shown *sandbox // by the API object
	ready bool     // its readiness condition, which outlives a daemon

	// unharmed tells that it has had all its parts, in one sandbox, since it was last
	// called protected.
	unharmed bool

	sandboxes                []*sandbox // the last few, oldest first
	living                   []*sandbox // those that exist, oldest first
	sandboxesMade            int
	hasLingered, changedPath bool
	interfaces               int
	// truth is about its current sandbox, and about all for Clean and Stale.
	truth backend.Truth

	answer              string // to its last ADD
	enforced, annotated bool   // as last told in an event
	counts              counts
	flights             [2]*flight // to the backend, and to the API server
	recent              recent
	watch               podWatch
}

// live reports whether the pod can still run.
func (pod *pod) live() bool { return !pod.deleted && !pod.object.Finished }

func (pod *pod) static() bool { return pod.object.MirrorUID != "" }

func (p *player) addPod(name string) *pod {
	number := uint32(len(p.pods) + 1)
	pod := &pod{name: name, number: number, uid: fmt.Sprintf("00000000-0000-4000-8000-%012d", number)}
	pod.object.UID, pod.truth.Clean = pod.uid, true
	pod.object.Namespace, pod.object.Name, _ = strings.Cut(name, "/")
	if before := p.byName[name]; before != nil {
		pod.predecessor, before.successor = before, pod
		pod.slot, p.newest[before.slot] = before.slot, pod
	} else {
		pod.slot, p.newest = len(p.newest), append(p.newest, pod)
	}
	p.pods, p.present = append(p.pods, pod), append(p.present, pod)
	p.byUID[pod.uid], p.byName[name] = pod, pod
	return pod
}

// selected returns the pods that a step is about, and fails if there is none.
func (p *player) selected(selector string) []*pod {
	var pods []*pod
	if !strings.Contains(selector, "*") {
		if pod := p.byName[selector]; pod != nil {
			return append(pods, pod)
		}
	} else {
		for _, pod := range p.newest {
			if matches(selector, pod.name) {
				pods = append(pods, pod)
			}
		}
	}
	if len(pods) == 0 {
		p.fail(nil, Failure{Message: p.noMatch(selector)})
	}
	return pods
}

func (p *player) noMatch(selector string) string {
	message := fmt.Sprintf("no pod matches %q", selector)
	names := make([]string, min(len(p.newest), 1000))
	for i := range names {
		names[i] = p.newest[i].name
	}
	if near := nearest(selector[:min(len(selector), 200)], names); near != "" {
		message += fmt.Sprintf("; did you mean %q?", near)
	}
	return message
}

// matches reports whether name fits a pattern in which * is any run of characters.
func matches(pattern, name string) bool {
	literal, pattern, more := strings.Cut(pattern, "*")
	if !more {
		return name == literal
	}
	name, ok := strings.CutPrefix(name, literal)
	for ok {
		if literal, pattern, more = strings.Cut(pattern, "*"); !more {
			return strings.HasSuffix(name, literal)
		}
		_, name, ok = strings.Cut(name, literal)
	}
	return false
}

// publish gives a pod's API object a new version, and raises an event.
func (p *player) publish(pod *pod) {
	p.version++
	pod.object.Version = p.version
	p.announce(pod)
}

func (p *player) announce(pod *pod) {
	if !pod.changed {
		pod.changed, p.changed = true, append(p.changed, pod)
	}
}

func (p *player) setAnnotation(pod *pod, annotated bool) {
	if !pod.deleted && pod.object.Annotated != annotated {
		pod.previous, pod.object.Annotated = pod.object, annotated
		p.publish(pod)
		p.tellFacts(pod)
	}
}

// watching reports whether events reach the daemon.
func (p *player) watching() bool { return p.daemon != nil && p.synced && !p.paused }

// deliver hands the daemon what is on its way, and the latest version of each
// pod that has changed.
func (p *player) deliver() {
	if p.watching() {
		p.postChanges()
	}
	// While a call hangs, one pod's event can free a place for another pod, so
	// the order in which they arrive would matter to the checker.
	for batch := p.outbox; len(batch) > 0 && p.daemon != nil; {
		n := len(batch)
		if p.inFlight > 0 {
			n = 1
		}
		for i := range batch[:n] {
			p.checker.told(&batch[i])
		}
		p.daemon.send(batch[:n])
		p.absorb()
		p.collect()
		batch = batch[n:]
	}
	p.outbox = p.outbox[:0]
}

func (p *player) postChanges() {
	for _, pod := range p.changed {
		pod.changed = false
		heir := p.byName[pod.name]
		switch {
		case !pod.deleted:
			p.post(messageUpdate, pod, pod.object)
		case heir.deleted || !pod.watch.reported:
			p.post(messageDelete, pod, pod.object)
		default:
			// A replacement arrives as one update of the name.
		}
	}
	p.changed = p.changed[:0]
}

func (p *player) post(kind messageKind, pod *pod, object fsm.Pod) {
	if p.daemon == nil {
		return
	}
	m := message{kind: kind, pod: pod, object: object}
	if object.IPs != nil {
		m.sandbox = pod.shown
	}
	p.outbox = append(p.outbox, m)
}

// apiServer is the daemon's Annotator.
type apiServer struct{ *player }

func (a apiServer) Annotate(_ context.Context, pod fsm.Pod) (uint64, error) {
	return a.write(pod, true)
}

func (a apiServer) Unannotate(_ context.Context, pod fsm.Pod) (uint64, error) {
	return a.write(pod, false)
}

func (a apiServer) write(target fsm.Pod, annotated bool) (uint64, error) {
	pod := a.byName[target.String()]
	if pod == nil || pod.deleted || pod.uid != target.UID || pod.object.MirrorUID != target.MirrorUID {
		return 0, fsm.ErrPodGone
	}
	a.setAnnotation(pod, annotated)
	return pod.object.Version, nil
}
