// This is a daemon on the last release. scripts/test-vm.sh builds it in that source tree.
//
//	released-daemon enroll|uninstall PINPATH UID NETNS IP
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/netip"
	"os"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel"
	"github.com/podenroll/podenroll/internal/testnet"
)

func main() {
	cfg := kernel.Config{PinPath: os.Args[2], Resolvers: []kernel.Resolver{kernel.FromPath()}}
	pod := backend.Pod{UID: os.Args[3], NetnsPath: os.Args[4], IPs: []netip.Addr{netip.MustParseAddr(os.Args[5])}}
	run := enroll
	if os.Args[1] == "uninstall" {
		run = uninstall
	}
	if err := run(context.Background(), cfg, pod); err != nil {
		log.Fatal(err)
	}
}

func enroll(ctx context.Context, cfg kernel.Config, pod backend.Pod) error {
	programs, err := testnet.LoadPrograms()
	if err != nil {
		return err
	}
	cfg.TCPodIngress, cfg.TC, cfg.TCPodEgress = programs.TC, programs.TC, programs.TC
	daemon, err := kernel.New(cfg)
	if err != nil {
		return err
	}
	defer daemon.Close()
	sandbox, err := daemon.Resolve(ctx, pod)
	if err != nil {
		return err
	}
	if err := daemon.Attach(ctx, pod.UID, sandbox, backend.TC); err != nil {
		return err
	}
	report, err := daemon.Inspect(ctx, pod.UID, sandbox)
	if err == nil && !report.Enforced() {
		err = fmt.Errorf("not enforced: %+v", report)
	}
	return err
}

func uninstall(ctx context.Context, cfg kernel.Config, pod backend.Pod) error {
	return kernel.Uninstall(cfg, func(daemon *kernel.Backend) error {
		detach := func(part backend.Part) error { return daemon.Detach(ctx, pod.UID, backend.Sandbox{}, part) }
		return errors.Join(detach(backend.TC), detach(backend.XDP), detach(backend.Control))
	})
}
