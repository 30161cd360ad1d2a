package main

import (
	"regexp"
	"strings"
	"testing"
)

func TestEachRowIsMetOnlyByItsOwnFigures(t *testing.T) {
	f, err := read(strings.NewReader(`
BenchmarkWindow/pods=250-2   3   26.0 reboot-x-faster-than-baseline   1.31 reboot-x-floor
BenchmarkReplayScaling/pods-2   3   11 x-time
BenchmarkHistories   3   300 calls/history   800 histories/s
BenchmarkReleasedHistories   3   150 calls/history   1000 histories/s
`))
	var out strings.Builder
	if err != nil || write(&out, f) != nil {
		t.Fatal(err)
	}
	for _, want := range []string{
		`baseline +26 times +at least 25 times +met`,
		`floor +1.31 times +at most 1.3 times +missed`,
		`churn +not measured +at most 12 times +missed`,
		`v0.1.0's +1.6 times +at least 1.5 times +met`,
	} {
		if !regexp.MustCompile(want + `\n`).MatchString(out.String()) {
			t.Errorf("no line matches %q in:\n%s", want, &out)
		}
	}
}
