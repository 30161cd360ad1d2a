package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/cmd/podenroll/internal/picture"
	"github.com/podenroll/podenroll/cmd/podenroll/internal/timeline"
	"github.com/podenroll/podenroll/internal/plain"
	"github.com/podenroll/podenroll/internal/testnet"
	"github.com/podenroll/podenroll/replay"
)

type replayOptions struct {
	backend string
	clsBPF  bool
	json    bool
	explore bool
	maxSize int
	record  string
	html    string
	pod     string

	out, errOut io.Writer
	play        replay.Options
}

func newReplayCommand() *cobra.Command {
	var o replayOptions
	cmd := &cobra.Command{
		Use:   "replay [flags] FILE_OR_FOLDER...",
		Short: "Play scenarios against the state machine, and check its guarantees",
		Long: `Replay plays scenario files on virtual time, and checks their expectations and,
after every call, the library's guarantees. For one file it prints a timeline;
for several, a line each.

A recording's timeline is what it recorded, whole. If this version would decide
otherwise, the first difference follows the timeline. A daemon's recording shows
wall-clock time, in UTC, and ends with the pods that were unenforced. Neither
those nor a file that was cut short change the exit status.

Exit status: 0 if all held, 1 if an expectation or a guarantee failed or this
version departs from a recording, 2 if the input is invalid or the backend cannot
run here.`,
		Example: `  podenroll replay scenarios
  podenroll replay scenarios/reboot-attach-fails.yaml
  podenroll replay --html timeline.html scenarios/reboot-attach-fails.yaml
  podenroll replay --pod 'shop/web-*' node.yaml
  sudo podenroll replay --backend kernel scenarios
  podenroll replay --explore scenarios/crash-mid-attach.yaml`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 {
				return errors.New("replay needs a scenario file or a folder of them")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			o.out, o.errOut = cmd.OutOrStdout(), cmd.ErrOrStderr()
			return o.run(cmd.Context(), args)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&o.backend, "backend", "fake", "fake, or kernel: real namespaces, programs and packets, as root")
	flags.BoolVar(&o.clsBPF, "cls-bpf", false, "with --backend kernel, attach TC as cls_bpf even where there is TCX")
	flags.BoolVar(&o.json, "json", false, "print the results as JSON")
	flags.BoolVar(&o.explore, "explore", false, "also play each scenario with a crash or a failure at every call, singly and in pairs")
	flags.IntVar(&o.maxSize, "max-size", 0, "with --explore, skip the scenarios of more than `N` steps and calls together (0: none)")
	flags.StringVar(&o.record, "record", "", "write the machine's inputs to `FILE`, as a flight recorder would")
	flags.StringVar(&o.html, "html", "", "draw the play as one self-contained web page in `FILE`, also if it fails")
	flags.StringVar(&o.pod, "pod", "", "show only the pods that match `NAMESPACE/NAME`, or a UID; * stands for any characters")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("backend", cobra.FixedCompletions([]string{"fake", "kernel"}, cobra.ShellCompDirectiveNoFileComp)))
	return cmd
}

func (o *replayOptions) run(ctx context.Context, paths []string) error {
	switch {
	case o.backend != "fake" && o.backend != "kernel":
		return fmt.Errorf("--backend must be fake or kernel, not %q", o.backend)
	case o.clsBPF && o.backend != "kernel":
		return errors.New("--cls-bpf needs --backend kernel")
	case o.maxSize < 0 || o.maxSize > 0 && !o.explore:
		return errors.New("--max-size needs --explore, and must not be negative")
	}
	if o.backend == "kernel" {
		isChild, err := o.enterKernel(ctx)
		if !isChild {
			return err
		}
	}
	scenarios, err := o.load(paths)
	if err != nil {
		return err
	}
	var results []*result
	for _, s := range scenarios {
		r, err := o.playOne(ctx, s, len(scenarios) == 1)
		if ctx.Err() != nil {
			return errors.New("interrupted")
		} else if err != nil {
			return err
		}
		results = append(results, r)
		if !o.json {
			r.print(o.out)
		}
	}
	return o.summarize(results)
}

// enterKernel runs the command again as a child in namespaces of its own, which
// take everything with them. The child gets the kernel as its world, and plays.
// The parent returns the child's exit status as its error.
func (o *replayOptions) enterKernel(ctx context.Context) (isChild bool, err error) {
	if err := testnet.Available(); err != nil {
		return false, fmt.Errorf("the kernel backend cannot run here: %w", err)
	}
	status, child, err := testnet.Isolate(ctx)
	switch {
	case err != nil:
		return false, fmt.Errorf("the kernel backend cannot run here: %w", err)
	case child:
		o.play.World = func() (backend.World, error) { return testnet.NewWorld(testnet.Options{ClsBPF: o.clsBPF}) }
		return true, nil
	case status == exitOK:
		return false, nil
	case status == exitFailed:
		return false, exitError{status: exitFailed}
	}
	return false, exitError{status: exitInvalid}
}

func (o *replayOptions) playOne(ctx context.Context, s *replay.Scenario, alone bool) (*result, error) {
	r := &result{File: s.File, Name: s.Name, isRecording: len(s.Steps) == 0}
	options := o.play
	var watchers []func(replay.Event)
	printer := timeline.New(o.out)
	switch {
	case alone && o.json:
		watchers = append(watchers, r.addEvent)
	case alone && !o.explore:
		if s.Name != "" {
			fmt.Fprintf(o.out, "%s\n\n", plain.Text(s.Name))
		}
		watchers = append(watchers, printer.Add)
	}
	page := picture.New(s)
	if o.html != "" {
		watchers = append(watchers, page.Add)
	}
	filter := newPodFilter(o.pod)
	if len(watchers) > 0 || o.pod != "" {
		options.OnEvent = func(e replay.Event) {
			if !filter.passes(e.Pod, e.UID) {
				return
			}
			for _, watch := range watchers {
				watch(e)
			}
		}
	}
	if o.record != "" {
		options.Record = defaultRecordSize
	}
	report, err := replay.Play(ctx, s, options)
	if err := errors.Join(err, printer.Close()); err != nil {
		return nil, err
	}
	if alone && !o.json && !o.explore {
		fmt.Fprintln(o.out)
	}
	for _, warning := range report.Warnings {
		fmt.Fprintln(o.errOut, "warning:", warning)
	}
	filter.narrow(&report)
	r.setReport(report)
	if r.isRecording {
		r.summary = incidentSummary(&report, o.pod)
	}
	if o.pod != "" && !filter.matched {
		r.summary = append(truncationLines(&report), fmt.Sprintf("No pod matches --pod %q. One whose intent was never known is not shown.", o.pod))
		fmt.Fprintf(o.errOut, "warning: %s has no event about a pod that matches %q\n", plain.Text(s.File), o.pod)
	}
	page.Summary = r.summary
	if o.html != "" {
		if err := writePicture(o.html, page, report); err != nil {
			return nil, err
		}
	}
	if o.record != "" {
		if err := writeScenario(o.record, replay.FromRecording(s.Name, report.Recording)); err != nil {
			return nil, err
		}
	}
	if o.explore && r.Passed {
		err = o.exploreOne(ctx, s, r)
	}
	return r, err
}

func (o *replayOptions) exploreOne(ctx context.Context, s *replay.Scenario, r *result) error {
	lastProgress := time.Now()
	exploration, err := replay.Explore(ctx, s, replay.ExploreOptions{
		Options: o.play, MaxSize: o.maxSize,
		Progress: func(done, estimate int) {
			if time.Since(lastProgress) >= 2*time.Second {
				lastProgress = time.Now()
				fmt.Fprintf(o.errOut, "%s: %d of about %d variants\n", plain.Text(s.File), done, estimate)
			}
		},
	})
	if err != nil {
		return err
	}
	r.Explored = &explored{Variants: exploration.Variants, Skipped: exploration.Skipped}
	if exploration.Failure != nil {
		r.setFailure(exploration.Failure)
		variant, err := exploration.Failing.Marshal()
		r.Explored.Failing = string(variant)
		return err
	}
	return nil
}
