package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/podenroll/podenroll/fsm"
)

func newGraphCommand() *cobra.Command {
	var format string
	cmd := &cobra.Command{
		Use:   "graph",
		Short: "Print the pod lifecycle from the machine's own transition table",
		Example: `  podenroll graph | dot -Tsvg > lifecycle.svg
  podenroll graph --format mermaid`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			text, err := graph(format)
			if err == nil {
				_, err = io.WriteString(cmd.OutOrStdout(), text)
			}
			return err
		},
	}
	cmd.Flags().StringVar(&format, "format", "dot", "dot or mermaid")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("format", cobra.FixedCompletions([]string{"dot", "mermaid"}, cobra.ShellCompDirectiveNoFileComp)))
	return cmd
}

func graph(format string) (string, error) {
	var head, edge, foot string
	switch strings.ToLower(format) {
	case "dot":
		head, edge, foot = "digraph lifecycle {\n    node [shape=box, style=rounded];\n", "    %v -> %v [label=%q];\n", "}\n"
	case "mermaid":
		head, edge = fmt.Sprintf("stateDiagram-v2\n    [*] --> %v\n", fsm.Unmanaged), "    %v --> %v: %s\n"
	default:
		return "", fmt.Errorf("--format must be dot or mermaid, not %q", format)
	}
	var b strings.Builder
	for _, e := range fsm.Edges() {
		fmt.Fprintf(&b, edge, e.From, e.To, e.Trigger)
	}
	return head + b.String() + foot, nil
}
