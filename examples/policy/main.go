// Command policy is a node daemon that takes its intent from a custom resource, loads a program
// for each group of pods, and writes no annotation. enroll.go is all that podenroll adds to it,
// and ../README.md is the manual.
package main

import (
	"context"
	"flag"
	"log"
	"os"
	"os/signal"
	"syscall"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
)

func main() {
	var o options
	flag.StringVar(&o.node, "node", os.Getenv("NODE_NAME"), "the name of this node")
	flag.StringVar(&o.kernel.PinPath, "pin-path", "/sys/fs/bpf/policy", "the daemon's folder on a bpffs")
	flag.Parse()
	if err := run(o); err != nil {
		log.Fatal(err)
	}
}

func run(o options) error {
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
	resources, err := dynamic.NewForConfig(config)
	if err != nil {
		return err
	}
	return enrollOnKernel(ctx, client, o, newPolicies(ctx, resources))
}
