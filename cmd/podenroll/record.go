package main

import (
	"bytes"
	"errors"
	"fmt"
	"unicode"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/podenroll/podenroll/internal/plain"
)

func newRecordCommand() *cobra.Command {
	var (
		client    daemonClient
		anonymize bool
	)
	cmd := &cobra.Command{
		Use:   "record [flags] FILE",
		Short: "Save a daemon's flight recorder as a scenario file",
		Long: `Record fetches the last inputs of a running daemon's state machine: events, the
results of calls, times and random draws. "podenroll replay" makes the same
transitions from the file, without root or a cluster. FILE may be - for standard
output.

The file has pods' UIDs, names, IPs and namespace paths, the texts of errors, and
the labels that made a pod unwanted. It has no pod spec or secret. With
--anonymize the daemon replaces all of those before it answers, and keeps only
podenroll's own words of an error.

Exit status: 0 if the file was written, 1 if the daemon gave no recording, 2 for
bad flags or a file that cannot be written.`,
		Example: `  podenroll record node.yaml && podenroll replay node.yaml
  kubectl exec AGENT_POD -- podenroll record --anonymize - > node.yaml`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 || args[0] == "" {
				return errors.New("record needs one file to write, or - for standard output")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			path := "/recording"
			if anonymize {
				path += "/anonymized"
			}
			file, err := client.get(cmd.Context(), path, nil, "application/yaml")
			switch {
			case err != nil:
				return err
			case !looksLikeRecording(file):
				return client.failure("its answer is no recording")
			case args[0] == "-":
				_, err = cmd.OutOrStdout().Write(file)
				return err
			}
			if err := writeFile(args[0], file); err != nil {
				return err
			}
			fmt.Fprintf(cmd.ErrOrStderr(), "wrote %d entries to %s\n", bytes.Count(file, []byte("\n  - ")), plain.Text(args[0]))
			return nil
		},
	}
	client.addFlags(cmd)
	cmd.Flags().BoolVar(&anonymize, "anonymize", false, "leave out UIDs, names, addresses, paths, labels, and what others wrote in errors")
	return cmd
}

// looksLikeRecording also tells that the file is harmless on a terminal. It does
// not parse: that takes many times the file's size in memory, and the command
// often runs within the agent's memory limit.
func looksLikeRecording(file []byte) bool {
	return bytes.HasPrefix(file, []byte("version: ")) && bytes.Contains(file, []byte("\nrecording:\n")) &&
		utf8.Valid(file) && !bytes.ContainsFunc(file, func(r rune) bool { return r != '\n' && unicode.IsControl(r) })
}
