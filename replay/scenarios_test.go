package replay_test

import (
	"testing"

	"github.com/podenroll/podenroll/internal/bubble"
	"github.com/podenroll/podenroll/replay"
	"github.com/podenroll/podenroll/replay/replaytest"
)

const folder = "../scenarios"

func TestScenarios(t *testing.T) { replaytest.Run(t, folder, replay.Options{}) }

func TestScenariosOnTheShell(t *testing.T) {
	bubble.SkipIfUnavailable(t)
	replaytest.Run(t, folder, replay.Options{Quiesce: bubble.Wait})
}

func play(t testing.TB, s *replay.Scenario, options replay.Options) replay.Report {
	t.Helper()
	report, err := replay.Play(t.Context(), s, options)
	if err != nil {
		t.Fatal(err)
	}
	return report
}

func mustPass(t testing.TB, s *replay.Scenario, options replay.Options) replay.Report {
	t.Helper()
	report := play(t, s, options)
	if report.Failure != nil {
		t.Fatal(report.Failure)
	}
	return report
}
