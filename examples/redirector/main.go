// Command redirector is a node daemon without BPF programs: it puts rules in each pod, keeps a set
// on the host, and hands each pod to a proxy. With -proxy it is that proxy. enroll.go is all that
// podenroll adds to it, and ../README.md is the manual.
package main

import (
	"context"
	"flag"
	"log"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/podenroll/podenroll/examples/redirector/internal/proxy"
)

func main() {
	var o options
	flag.StringVar(&o.node, "node", os.Getenv("NODE_NAME"), "the name of this node")
	flag.StringVar(&o.kernel.PinPath, "pin-path", "/sys/fs/bpf/redirector", "the daemon's folder on a bpffs")
	flag.DurationVar(&o.settings.Verify, "verify", 30*time.Second, "the time between two checks of a pod, each of which runs nft")
	socket := flag.String("socket", "/run/redirector.sock", "where the proxy listens for the daemon")
	isProxy := flag.Bool("proxy", false, "run the proxy, and not the daemon")
	flag.Parse()
	if err := run(o, *socket, *isProxy); err != nil {
		log.Fatal(err)
	}
}

func run(o options, socket string, isProxy bool) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if isProxy {
		return proxy.Serve(ctx, socket, slog.Default())
	}
	config, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG"))
	if err != nil {
		return err
	}
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	return enrollOnKernel(ctx, client, o, proxy.Client{Socket: socket})
}
