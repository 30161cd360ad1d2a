// Command mesh is a node daemon with XDP and tail calls, TC, map entries for each pod, and the
// CNI gate. enroll.go is all that podenroll adds to it, and ../README.md is the manual.
package main

import (
	"context"
	"flag"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/podenroll/podenroll/examples/mesh/internal/dataplane"
)

func main() {
	var o options
	flag.StringVar(&o.node, "node", os.Getenv("NODE_NAME"), "the name of this node")
	flag.StringVar(&o.gate.ConfDir, "cni-conf-dir", "/etc/cni/net.d", "the runtime's folder of CNI configurations")
	flag.StringVar(&o.gate.BinDir, "cni-bin-dir", "/opt/cni/bin", "its folder of CNI plugins")
	flag.DurationVar(&o.settings.Verify, "verify", 10*time.Second, "the time between two checks of a pod")
	pins := flag.String("pin-path", "/sys/fs/bpf/mesh", "the daemon's folder on a bpffs")
	flag.Parse()
	o.kernel.PinPath = filepath.Join(*pins, "pods")
	if err := run(o, filepath.Join(*pins, "maps")); err != nil {
		log.Fatal(err)
	}
}

func run(o options, mapFolder string) error {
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
	programs, err := dataplane.Load(mapFolder)
	if err != nil {
		return err
	}
	defer programs.Close()
	return enrollOnKernel(ctx, client, o, programs)
}
