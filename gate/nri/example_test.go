package nri_test

import (
	"context"
	"log"

	"github.com/podenroll/podenroll/gate"
	"github.com/podenroll/podenroll/gate/nri"
)

// What the daemon already has. Its keeper is a kube.Enroller that runs.
var (
	ctx      context.Context
	enroller gate.Keeper
)

func Example() {
	err := nri.Run(ctx, enroller, nri.Config{
		Name:    "mydaemon",
		Exempt:  []string{"kube-system"},
		OnReady: func() { log.Print("the gate is in place") },
	})
	if err != nil {
		log.Fatal(err)
	}
}
