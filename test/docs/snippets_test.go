package docs_test

// The manual's snippets that no example has, with as much around each as it needs to compile.

import (
	"context"
	"log/slog"
	"testing"
	"time"

	"github.com/cilium/ebpf"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/backendtest"
	"github.com/podenroll/podenroll/backend/kernel"
	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/kube"
	"github.com/podenroll/podenroll/proptest"
)

// What the reader's daemon has.
var (
	objs struct {
		Authz, Mark, In, Out *ebpf.Program
		Managed              *ebpf.Map
	}
	client       kubernetes.Interface
	factory      informers.SharedInformerFactory
	shouldEnroll kube.Policy
	newWorld     func() backend.World
	groups       interface {
		HasSynced() bool
		Of(*corev1.Pod) (string, bool)
	}
)

func _(config *kube.Config) {
	config.Decide = func(pod *corev1.Pod, _ *corev1.Namespace) kube.Decision {
		if !groups.HasSynced() {
			return kube.Decision{Intent: fsm.Unknown} // left as it is, and held at the gate
		}
		if group, found := groups.Of(pod); found {
			return kube.Decision{Intent: fsm.Wanted, Plan: group}
		}
		return kube.Decision{Intent: fsm.Unwanted}
	}
}

func _() (*kernel.Backend, error) {
	config := kernel.Config{
		PinPath: "/sys/fs/bpf/mydaemon",
		Steps:   map[string]backend.Step{"managed": kernel.MapEntries(entries)},
		Plan: []kernel.Part{
			{Name: "managed"},
			{Name: "xdp", XDP: objs.Authz, After: []string{"managed"}},
			{Name: "mark", Outbound: objs.Mark},
		},
	}
	return kernel.New(config)
}

func entries(pod backend.StepPod) (all []kernel.Entry) {
	for _, ip := range pod.IPs {
		key := ip.As16()
		all = append(all, kernel.Entry{Map: objs.Managed, Key: key[:], Value: []byte{1, 0, 0, 0}})
	}
	return all
}

func _(spec *ebpf.CollectionSpec) {
	spec.Programs["authz_in"].AttachType = ebpf.AttachXDP
}

func _() (*kernel.Backend, error) {
	dataplane, err := kernel.New(kernel.Config{PinPath: "/sys/fs/bpf/mydaemon", Inbound: objs.In, Outbound: objs.Out})
	return dataplane, err
}

func _(ctx context.Context, node string, daemon kernel.Config) error {
	markManaged, markUnmanaged := daemon.SetControl, daemon.ClearControl
	dataplane, err := kernel.New(kernel.Config{
		PinPath:      "/sys/fs/bpf/mydaemon/enroll",
		Inbound:      objs.Authz,
		Outbound:     objs.Mark,
		SetControl:   markManaged,
		ClearControl: markUnmanaged,
		TakeOver:     []string{"xdp_authz", "tc_mark"},
	})
	if err != nil {
		return err
	}
	enroller, err := kube.New(kube.Config{
		Client:     client,
		Node:       node,
		Policy:     shouldEnroll,
		Annotation: "example.com/redirection=enabled",
		Pods:       factory.Core().V1().Pods().Informer(),
		Namespaces: factory.Core().V1().Namespaces().Informer(),
		Machine:    fsm.Config{Backend: dataplane},
	})
	if err != nil {
		return err
	}
	factory.Start(ctx.Done())
	return enroller.Run(ctx)
}

type loggingBackend struct{ backend.Backend }

func (b loggingBackend) Attach(ctx context.Context, uid string, sandbox backend.Sandbox, part backend.Part) error {
	err := b.Backend.Attach(ctx, uid, sandbox, part)
	slog.Debug("attach", "uid", uid, "part", part, "error", err)
	return err
}

func _(t *testing.T) {
	backendtest.Run(t, func(*testing.T) backend.World { return newWorld() })
	proptest.Check(t, proptest.Config{World: func() (backend.World, error) { return newWorld(), nil }})

	proptest.Check(t, proptest.Config{Wrap: func(b backend.Backend) backend.Backend { return loggingBackend{b} }})

	proptest.Check(t, proptest.Config{
		Settings: fsm.Settings{Verify: 5 * time.Second},
		Wrap:     func(b backend.Backend) backend.Backend { return loggingBackend{b} },
	})
}
