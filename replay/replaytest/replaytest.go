// Package replaytest plays scenarios as Go tests. It is apart from package replay
// so that a daemon which serves recordings does not link package testing.
package replaytest

import (
	"path/filepath"
	"testing"

	"github.com/podenroll/podenroll/internal/bubble"
	"github.com/podenroll/podenroll/replay"
)

// Run plays every scenario in a folder, or one file, each as a subtest. With
// [replay.Options.Quiesce], each gets a synctest bubble, which needs Go 1.25, or
// Go 1.24 with GOEXPERIMENT=synctest: without them Run then fails, and says so.
func Run(t *testing.T, path string, options replay.Options) {
	t.Helper()
	if options.Quiesce != nil && !bubble.Available {
		t.Fatalf("replaytest: Options.Quiesce: %v", bubble.ErrUnavailable)
	}
	files, err := replay.Find(path)
	if err != nil {
		t.Fatal(err)
	}
	for _, file := range files {
		name, err := filepath.Rel(path, file)
		if err != nil || name == "." {
			name = filepath.Base(file)
		}
		t.Run(filepath.ToSlash(name), func(t *testing.T) {
			scenario, err := replay.Load(file)
			if err != nil {
				t.Fatal(err)
			}
			play := func(t *testing.T) {
				report, err := replay.Play(t.Context(), scenario, options)
				for _, warning := range report.Warnings {
					t.Log(warning)
				}
				if err != nil {
					t.Error(err)
				} else if report.Failure != nil {
					t.Error(report.Failure)
				}
			}
			if options.Quiesce == nil {
				play(t)
			} else {
				bubble.Test(t, play)
			}
		})
	}
}
