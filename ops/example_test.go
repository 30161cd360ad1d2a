package ops_test

import (
	"context"
	"log"
	"net/http"

	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/ops"
)

var (
	ctx              context.Context
	machine          *fsm.Machine
	public, loopback *http.ServeMux
)

func ExampleMount() {
	if err := ops.Mount(machine, ops.Routes{Public: public, Private: loopback}); err != nil {
		log.Fatal(err)
	}
}

func ExampleSaveRecordings() {
	go func() {
		if err := ops.SaveRecordings(ctx, machine, ops.Folder{Path: "/var/log/mydaemon"}); err != nil {
			log.Fatal(err)
		}
	}()
}
