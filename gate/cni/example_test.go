package cni_test

import (
	"context"
	"log"

	"github.com/podenroll/podenroll/gate/cni"
	"github.com/podenroll/podenroll/kube"
)

// What the daemon has already.
var (
	ctx      context.Context
	enroller *kube.Enroller // made with Config.Gated
)

func Example() {
	go func() {
		err := cni.Run(ctx, enroller, cni.Config{Exempt: []string{"kube-system", "mydaemon"}})
		if err != nil {
			log.Fatal(err)
		}
	}()
	if err := enroller.Run(ctx); err != nil {
		log.Fatal(err)
	}
}
