package e2e

import (
	"context"
	"log/slog"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/podenroll/podenroll/backend/kernel"
	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/kube"
	"github.com/podenroll/podenroll/retry"
)

// embed runs package kube in this process, for what the agent has no flag for.
// Stop returns Run's error; done is closed when Run returns.
func (n *node) embed(config kube.Config) (machine *fsm.Machine, done <-chan struct{}, stop func() error) {
	dataplane, err := kernel.Load(kernel.Object{Path: exampleObject, Inbound: "authz_inbound", Outbound: "authz_out"}, kernel.Config{PinPath: n.pinPath()})
	must(n.T, err)
	config.Node, config.Annotation = n.name, markKey+"=true"
	config.Policy = func(*corev1.Pod, *corev1.Namespace) bool { return true }
	config.Machine = fsm.Config{Backend: dataplane, Logger: slog.New(slog.DiscardHandler)}
	enroller, err := kube.New(config)
	must(n.T, err)
	ctx, cancel := context.WithCancel(n.Context())
	returned := make(chan struct{})
	go func() {
		defer close(returned)
		defer dataplane.Close()
		err = enroller.Run(ctx)
	}()
	return enroller.Machine(), returned, func() error { cancel(); <-returned; return err }
}

// testStaleCache gives the Enroller an informer that never learns of deletions,
// so that only the server's answers to its patches can tell it.
func testStaleCache(n *node) {
	for _, via := range []string{"pods", "status"} {
		replaced, deleted := n.runPod("replaced-"+via), n.runPod("deleted-"+via)
		stale := &corev1.PodList{Items: []corev1.Pod{*replaced.get(), *deleted.get()}}
		replaced.deleteObject()
		deleted.deleteObject()
		successor := n.createPod(metav1.ObjectMeta{Name: replaced.name})
		version := successor.get().ResourceVersion

		informer := cache.NewSharedInformer(&cache.ListWatch{
			ListFunc:  func(metav1.ListOptions) (runtime.Object, error) { return stale, nil },
			WatchFunc: func(metav1.ListOptions) (watch.Interface, error) { return watch.NewFake(), nil },
		}, &corev1.Pod{}, 0)
		go informer.Run(n.Context().Done())
		machine, _, stop := n.embed(kube.Config{Client: n.cluster.admin, Pods: informer, ViaStatus: via == "status"})
		for _, p := range []*pod{replaced, deleted} {
			eventually(n.T, p.name+" is found gone", func() bool {
				status, _ := machine.Status(p.uid)
				if status.Err != nil {
					n.Fatalf("%s: %v", p.name, status.Err)
				}
				return status.Deleted
			})
		}
		must(n.T, stop())
		if got := successor.get().ResourceVersion; got != version || len(machine.Stats().Retries) > 0 {
			n.Errorf("via %s: the successor went from version %s to %s, with the failures %v", via, version, got, machine.Stats().Retries)
		}
	}
}

// testEagerStart asks a starting server as fast as it answers. Which stages of
// its start that meets is chance, and none may count as permanent.
func testEagerStart(n *node) {
	web := n.runPod("web")
	config, err := clientcmd.BuildConfigFromFlags("", n.cluster.kubeconfig(n.T, n.cluster.token(n.T, "podenroll", "podenroll")))
	must(n.T, err)
	config.QPS = -1
	client, err := kubernetes.NewForConfig(config)
	must(n.T, err)
	n.cluster.killServer()

	var answers []string
	machine, done, stop := n.embed(kube.Config{Client: client, ViaStatus: true, Startup: retry.Retrier{
		Policy:  retry.Policy{Initial: time.Millisecond, Factor: 1, Period: time.Millisecond},
		OnRetry: func(_ int, err error, _ time.Duration) { answers = append(answers, err.Error()) },
	}})
	n.cluster.startServer(n.T)
	eventually(n.T, "it is ready or has given up", func() bool {
		select {
		case <-done:
			n.Fatal(stop())
		default:
		}
		return machine.Stats().Ready
	})
	n.awaitEnrolled(web)
	must(n.T, stop())
	n.Logf("%d attempts met %q", len(answers), slices.Compact(slices.Clone(answers)))
}
