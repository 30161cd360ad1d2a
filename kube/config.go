package kube

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/podenroll/podenroll/clock"
	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/retry"
)

// Config configures an [Enroller]. It needs Client, Node, one of Policy and Decide, one
// of Annotation and Machine.NoAnnotation, and one of Machine.Backend and Machine.Dataplane.
type Config struct {
	// Client talks to the API server. Every write waits for its rate limiter.
	Client kubernetes.Interface
	// Node is the name of this node. Pods of other nodes are ignored.
	Node string
	// Policy tells which pods are wanted.
	Policy Policy
	// Decide is a Policy that may also answer that it cannot tell yet, and that chooses a
	// plan. It is asked on the same terms. If it reads more than its arguments, call
	// [Enroller.Reconsider] when that changes.
	Decide func(pod *corev1.Pod, namespace *corev1.Namespace) Decision

	// Annotation is the mark of an enforced pod, as "key=value". The key is the
	// daemon's alone: it is removed from a pod that is not wanted, whatever its
	// value. With Machine.NoAnnotation it must be empty.
	Annotation string
	// ViaStatus writes the annotation through pods/status and not pods, so that
	// the daemon needs no permission that could change a pod's spec.
	ViaStatus bool
	// Condition is the type of a pod condition, such as "example.com/enforced",
	// that is true while a wanted pod's programs are attached, for use as a
	// readiness gate. It needs patch on pods/status. Empty means none.
	Condition corev1.PodConditionType
	// Component names the daemon in Events and managed fields. Empty means
	// "podenroll".
	Component string
	// NoEvents turns Kubernetes Events off.
	NoEvents bool
	// Gated tells that a gate calls [Enroller.Admit] before each pod starts. A selected
	// pod that has gone round it, or that is skipped because it uses the host's
	// network, then gets an Event. See also [Enroller.GateStats].
	Gated bool

	// Pods and Namespaces are informers that the daemon already has, and starts
	// itself. Pods must cover every pod of this node: the programs of one that it
	// leaves out count as leftovers. Nil means an informer of the Enroller's own.
	Pods, Namespaces cache.SharedInformer

	// Machine configures the state machine; its Logger and Clock serve this
	// package too. Annotator must be nil. What its Classify leaves unclassified
	// goes to [Classify].
	//
	// With Observe nothing is written to the API server: no annotation, condition or Event.
	// Gated must then be false, and Admit, Enroll and Uninstall fail.
	Machine fsm.Config
	// Startup paces the first requests to the API server. Without a Policy it has
	// that of [retry.Startup], and its Attempts too unless they are set.
	Startup retry.Retrier
}

func (c Config) withDefaults() Config {
	c.Component = cmp.Or(c.Component, "podenroll")

	m := &c.Machine
	m.Logger = cmp.Or(m.Logger, slog.Default())
	m.Clock = cmp.Or(m.Clock, clock.Real())
	m.Settings = m.Settings.WithDefaults()
	m.Classify = orClassify(m.Classify)

	s := &c.Startup
	if s.Policy == (retry.Policy{}) {
		preset := retry.Startup()
		s.Policy, s.Attempts = preset.Policy, cmp.Or(s.Attempts, preset.Attempts)
	}
	s.Clock = cmp.Or(s.Clock, m.Clock)
	s.Classify = orClassify(s.Classify)
	return c
}

// orClassify returns a classifier that asks first, if there is one, and then
// Classify.
func orClassify(first retry.Classifier) retry.Classifier {
	if first == nil {
		return Classify
	}
	return func(err error) (retry.Class, time.Duration) {
		if class, after := first(err); class != retry.Unclassified {
			return class, after
		}
		return Classify(err)
	}
}

func (c Config) validate() error {
	switch {
	case c.Client == nil:
		return errors.New("kube: Config.Client is nil")
	case c.Node == "":
		return errors.New("kube: Config.Node is empty")
	case c.Policy == nil && c.Decide == nil:
		return errors.New("kube: Config.Policy is nil, and so is Config.Decide")
	case c.Policy != nil && c.Decide != nil:
		return errors.New("kube: Config.Policy and Config.Decide exclude each other")
	case c.Gated && c.Machine.Observe:
		return errors.New("kube: Config.Gated and Config.Machine.Observe exclude each other: an observer lets no pod through a gate")
	case c.Machine.Annotator != nil:
		return errors.New("kube: Config.Machine.Annotator is set, but the Enroller brings its own")
	case c.Startup.Attempts < 0:
		return fmt.Errorf("kube: Config.Startup.Attempts must not be negative, not %d", c.Startup.Attempts)
	}
	if err := c.Startup.Policy.Validate(); err != nil {
		return fmt.Errorf("kube: Config.Startup: %w", err)
	}
	if problems := validation.IsDNS1123Subdomain(c.Node); len(problems) > 0 {
		return fmt.Errorf("kube: Config.Node %q is not a node's name: %s", c.Node, problems[0])
	}
	if problems := validation.IsQualifiedName(c.Component); len(problems) > 0 || len(c.Component) > 128 {
		return fmt.Errorf("kube: Config.Component %q is not a short name such as \"mydaemon\"", c.Component)
	}
	if c.Condition == "" {
		return nil
	}
	// The kubelet's own types are those without a domain.
	if !strings.Contains(string(c.Condition), "/") {
		return fmt.Errorf("kube: Config.Condition %q needs a domain, as in \"example.com/enforced\"", c.Condition)
	}
	if err := checkName(string(c.Condition)); err != nil {
		return fmt.Errorf("kube: Config.Condition %q: %w", c.Condition, err)
	}
	return nil
}

// checkName fails unless the daemon may claim an annotation key or a condition
// type as its own.
func checkName(name string) error {
	if problems := validation.IsQualifiedName(name); len(problems) > 0 {
		return errors.New(problems[0])
	}
	if domain, _, ok := strings.Cut(name, "/"); ok {
		for _, reserved := range [...]string{".kubernetes.io", ".k8s.io"} {
			if strings.HasSuffix("."+domain, reserved) {
				return errors.New("the domain is reserved for Kubernetes")
			}
		}
	}
	return nil
}
