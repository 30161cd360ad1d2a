// Command podenroll replays scenarios, runs the reference agent, and inspects a
// running daemon.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
)

// The exit statuses of every command.
const (
	exitOK      = 0
	exitFailed  = 1 // it ran, and what it checks or does failed
	exitInvalid = 2 // bad input, or it cannot run here
)

// exitError gives an error its exit status. Any other error is bad input. With
// a nil err, everything has been said already.
type exitError struct {
	status int
	err    error
}

func (e exitError) Error() string { return fmt.Sprint(e.err) }
func (e exitError) Unwrap() error { return e.err }

func main() { os.Exit(run()) }

func run() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	err := newRootCommand().ExecuteContext(ctx)
	if err == nil {
		return exitOK
	}
	exit, ok := errors.AsType[exitError](err)
	if !ok {
		exit = exitError{exitInvalid, err}
	}
	if exit.err != nil {
		fmt.Fprintln(os.Stderr, "podenroll:", err)
	}
	return exit.status
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "podenroll",
		Short:         "Enroll Kubernetes pods in an eBPF dataplane",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddCommand(newGraphCommand(), newDoctorCommand())
	return root
}
