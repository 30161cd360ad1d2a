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
	var exit exitError
	if !errors.As(err, &exit) {
		exit = exitError{exitInvalid, err}
	}
	if exit.err != nil {
		fmt.Fprintln(os.Stderr, "podenroll:", err)
	}
	return exit.status
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "podenroll",
		Short: "Enroll Kubernetes pods in an eBPF dataplane",
		Long: `Podenroll attaches BPF programs to the pods of a Kubernetes node, keeps them
there, and marks a pod as managed only while they are.

Output is coloured only on a terminal, and never if NO_COLOR is set.`,
		Example: `  # On a node: can it run here? Then run it.
  podenroll doctor
  podenroll agent --object authz.o --inbound authz_inbound --outbound authz_out

  # Is every pod enforced, and if not, why?
  podenroll status
  podenroll status shop/web

  # Take what happened to a laptop, and look at it there.
  podenroll record --anonymize node.yaml
  podenroll replay --html node.html node.yaml`,
		Version:       buildVersion(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetVersionTemplate(versionLine())
	addGroup(root, "On a node", newAgentCommand(), newDoctorCommand(), newUninstallCommand())
	addGroup(root, "With a running daemon", newStatusCommand(), newRecordCommand())
	addGroup(root, "Anywhere, without root or a cluster", newReplayCommand(), newGraphCommand())
	root.AddCommand(newVersionCommand())
	return root
}

func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
	for _, cmd := range commands {
		cmd.GroupID = title
	}
	root.AddCommand(commands...)
}
