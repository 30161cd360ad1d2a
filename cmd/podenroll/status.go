package main

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
)

func newStatusCommand() *cobra.Command {
	var (
		client daemonClient
		output string
	)
	cmd := &cobra.Command{
		Use:   "status [flags] [POD]",
		Short: "Show whether each pod of a node is enforced, and if not, why",
		Long: `Status asks a running daemon about its pods. With a pod, given as NAMESPACE/NAME,
NAME or UID, it shows what is wanted beside what was found on each hook, the
failing call, the next retry and the last transitions.

Exit status: 0 if the daemon answered, however its pods are; 1 if it did not, or
does not know the pod; 2 for bad flags.`,
		Example: `  podenroll status
  podenroll status shop/web
  podenroll status -o json | jq -r '.pods[] | select(.error) | .name'
  kubectl exec AGENT_POD -- podenroll status`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 1 || slices.Contains(args, "") {
				return errors.New("status takes at most one pod, as NAMESPACE/NAME, NAME or UID")
			}
			return nil
		},
		ValidArgsFunction: client.completePod,
		RunE: func(cmd *cobra.Command, args []string) error {
			if output != "table" && output != "json" {
				return fmt.Errorf("--output must be table or json, not %q", output)
			}
			pod, out := strings.Join(args, ""), cmd.OutOrStdout()
			status, body, err := client.status(cmd.Context(), pod)
			switch {
			case err != nil:
				return err
			case pod != "" && len(status.Pods) == 0:
				return client.failure(fmt.Sprintf("it knows no pod %q", pod))
			case output == "json":
				return printJSON(out, body)
			}
			view := statusView{out: out, status: status}
			if pod == "" {
				view.node()
			} else {
				view.pods()
			}
			_, err = io.WriteString(out, view.text.String())
			return err
		},
	}
	client.addFlags(cmd)
	cmd.Flags().StringVarP(&output, "output", "o", "table", "table or json")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions([]string{"table", "json"}, cobra.ShellCompDirectiveNoFileComp)))
	return cmd
}

// shellSafeName matches every name that Kubernetes allows.
var shellSafeName = regexp.MustCompile(`^[\w.-]+/[\w.-]+$`)

func (c *daemonClient) completePod(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
	var names []string
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	c.timeout = min(c.timeout, 2*time.Second)
	if status, _, err := c.status(cmd.Context(), ""); err == nil {
		for _, pod := range status.Pods {
			if name := pod.Namespace + "/" + pod.Name; strings.HasPrefix(name, prefix) && shellSafeName.MatchString(name) {
				names = append(names, name)
			}
		}
	}
	return slices.Compact(names), cobra.ShellCompDirectiveNoFileComp
}
