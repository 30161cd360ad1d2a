// Command authz is a whole node daemon built on podenroll. It enforces
// bpf/authz.c on the pods of namespaces labelled example.com/authz=on.
//
// It runs under the role in ../deploy/rbac.yaml, with the node's name in
// NODE_NAME. Outside a cluster it reads KUBECONFIG.
package main

//go:generate sh bpf/build.sh bpf/authz.c

import (
	"bytes"
	"cmp"
	"context"
	_ "embed"
	"log"
	"os"
	"os/signal"
	"syscall"

	"github.com/cilium/ebpf"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/podenroll/podenroll/backend/kernel"
	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/kube"
)

//go:embed bpf/authz.o
var object []byte

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

// run does what every eBPF daemon does already.
func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	config, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG"))
	if err != nil {
		return err
	}
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	spec, err := ebpf.LoadCollectionSpecFromReader(bytes.NewReader(object))
	if err != nil {
		return err
	}
	loaded, err := ebpf.NewCollection(spec)
	if err != nil {
		return err
	}
	defer loaded.Close()
	pinPath := cmp.Or(os.Getenv("PIN_PATH"), "/sys/fs/bpf/authz")
	return enroll(ctx, client, pinPath, loaded.Programs["authz_inbound"], loaded.Programs["authz_out"])
}

// enroll is all that podenroll adds.
func enroll(ctx context.Context, client kubernetes.Interface, pinPath string, inbound, outbound *ebpf.Program) error {
	dataplane, err := kernel.New(kernel.Config{PinPath: pinPath, Inbound: inbound, Outbound: outbound})
	if err != nil {
		return err
	}
	defer dataplane.Close()
	policy, err := kube.LabelPolicy("example.com/authz=on", "example.com/authz=off")
	if err != nil {
		return err
	}
	enroller, err := kube.New(kube.Config{
		Client:     client,
		Node:       os.Getenv("NODE_NAME"),
		Policy:     policy,
		Annotation: "example.com/authz=enforced",
		ViaStatus:  true,
		Machine:    fsm.Config{Backend: dataplane},
	})
	if err != nil {
		return err
	}
	return enroller.Run(ctx)
}
