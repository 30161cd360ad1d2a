//go:build linux

// Package histories shows that a change of the code has changed no behaviour. It
// plays stored histories, and compares a digest of all that the machine did and said
// in each with the stored one.
//
// After a change that is meant to alter behaviour, run it with -update. Only the
// digests are written anew. They cover the texts of system errors, and so are Linux's.
package histories

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"flag"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/replay"
)

var (
	update = flag.Bool("update", false, "write the digests anew")
	show   = flag.Int("show", -1, "print the trace of the history with this number, to compare two commits")
)

const (
	historiesFile = "testdata/histories.yaml.gz"
	digestsFile   = "testdata/digests.txt"
	// shortRun is how many histories -short plays.
	shortRun = 200
)

// load returns the stored histories, which proptest.Histories drew from the seeds 0
// to 2999.
func load(t *testing.T) [][]byte {
	t.Helper()
	packed, err := os.ReadFile(historiesFile)
	if err != nil {
		t.Fatal(err)
	}
	reader, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		t.Fatal(err)
	}
	all, err := io.ReadAll(reader)
	if err != nil {
		t.Fatal(err)
	}
	return bytes.Split(all, []byte("---\n"))
}

// trace writes every event of a history, every input of its daemons, and what they
// said after each.
func trace(t *testing.T, w io.Writer, history []byte) {
	t.Helper()
	s, err := replay.Parse("history", history)
	if err != nil {
		t.Fatal(err)
	}
	report, err := replay.Play(t.Context(), s, replay.Options{Record: 1 << 30, OnEvent: func(e replay.Event) {
		fmt.Fprintln(w, e.At, e.UID, e)
	}})
	if err != nil {
		t.Fatal(err)
	}
	if report.Failure != nil {
		t.Fatal(report.Failure)
	}
	inputs := 0
	err = report.Recording.Replay(func(m fsm.Moment) error {
		status, _ := m.Core.Status(m.UID)
		fmt.Fprintln(w, m.Time.UnixNano(), m.UID, m.Op, m.Core.Deadline().UnixNano(), describeStatus(&status))
		for _, transition := range m.Transitions {
			fmt.Fprintln(w, describePod(transition.Pod), transition.Reason, transition.NextRetry.UnixNano())
		}
		for _, n := range m.Notices {
			fmt.Fprintln(w, n.Kind, describePod(n.Pod), n.Op, n.Err, n.Failures, n.Since.UnixNano(), n.Reason)
		}
		inputs++
		if inputs%32 == 0 {
			fmt.Fprintln(w, describeStats(m.Core.Stats()))
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}

// These name each field, so that a new one does not change every digest.

func describePod(p fsm.Pod) string {
	return fmt.Sprintln(p.UID, p.MirrorUID, p.String(), p.IPs, p.NetnsPath, p.Intent, p.Finished, p.Terminating, p.Annotated, p.Version)
}

func describeStatus(s *fsm.Status) string {
	return fmt.Sprintln(describePod(s.Pod), s.Deleted, s.State, s.Since.UnixNano(), s.Enforced, s.Protected, s.Presumed, s.Inspected,
		s.Sandbox.Cookie, s.Report.Parts, s.Op, s.Err, s.WithdrawErr, s.Failures, s.FailingSince.UnixNano(), s.NextRetry.UnixNano())
}

func describeStats(s fsm.Stats) string {
	return fmt.Sprintln(s.Ready, s.ListErr, s.Pods, s.Wanted, s.Unenforced, s.FalseClaims, s.FailingSince.UnixNano(), s.Behind,
		s.Retries, s.Repairs, s.LateChecks, s.Pruned, s.Enforcement.Count, s.Enforcement.Sum)
}

func digest(t *testing.T, history []byte) string {
	t.Helper()
	hash := sha256.New()
	trace(t, hash, history)
	return fmt.Sprintf("%x", hash.Sum(nil)[:6])
}

func TestStoredHistoriesPlayUnchanged(t *testing.T) {
	histories := load(t)
	switch {
	case *show >= 0:
		trace(t, os.Stdout, histories[*show])
		return
	case *update:
		writeDigests(t, histories)
	case testing.Short():
		histories = histories[:shortRun]
	}
	stored, err := os.ReadFile(digestsFile)
	if err != nil {
		t.Fatal(err)
	}
	want := strings.Fields(string(stored))
	var changed []int
	for i, history := range histories {
		if digest(t, history) != want[i] {
			changed = append(changed, i)
		}
	}
	if len(changed) > 0 {
		t.Errorf("%d of %d histories play differently, the first of them %v", len(changed), len(histories), changed[:min(len(changed), 20)])
	}
}

func writeDigests(t *testing.T, histories [][]byte) {
	var digests bytes.Buffer
	for _, history := range histories {
		fmt.Fprintln(&digests, digest(t, history))
	}
	if err := os.WriteFile(digestsFile, digests.Bytes(), 0o644); err != nil {
		t.Fatal(err)
	}
}

func TestADigestShowsAnotherWait(t *testing.T) {
	const history = "{retry: {initial: %s}, steps: [fail: {op: tc.attach, error: EIO}, create: a/b]}"
	if digest(t, fmt.Appendf(nil, history, "100ms")) == digest(t, fmt.Appendf(nil, history, "101ms")) {
		t.Error("the digests are the same")
	}
}
