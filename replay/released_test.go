package replay_test

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"testing"

	"github.com/podenroll/podenroll/replay"
	"github.com/podenroll/podenroll/replay/replaytest"
)

// The files in these folders stand for what users have stored. If one stops
// opening, the format has broken its promise: mend the code, not the file. New
// files go in a new folder.
var frozenFolders = map[string]string{
	"testdata/version1": "9912f13883fafa289b86333cc953a265dab0986b5832b46f9d4710cffb800a9b",
	"testdata/v0.1.0":   "aab6a139bcd1d4130fdde53c2a017d19bbba63e7f5496622675d8280b1a011b9",
}

func TestFrozenFilesAreNeverWrittenAnew(t *testing.T) {
	for folder, want := range frozenFolders {
		if got := checksum(t, os.DirFS(folder)); got != want {
			t.Errorf("a file in %s was changed, added or removed; restore it from git (the checksum is %s)", folder, got)
		}
	}
}

// checksum covers the name and the contents of each file that is not hidden.
func checksum(t *testing.T, folder fs.FS) string {
	t.Helper()
	sum := sha256.New()
	err := fs.WalkDir(folder, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || strings.HasPrefix(entry.Name(), ".") {
			return err
		}
		data, err := fs.ReadFile(folder, name)
		fmt.Fprintf(sum, "%x  %s\n", sha256.Sum256(data), name)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return fmt.Sprintf("%x", sum.Sum(nil))
}

func TestStoredFilesOfVersion1StillPlay(t *testing.T) {
	replaytest.Run(t, "testdata/version1/steps.yaml", replay.Options{})
	replaytest.Run(t, "testdata/v0.1.0/scenarios", replay.Options{})
}

// Today's core may decide otherwise, so a failure in the report is no failure
// here. The CLI's tests compare the events with those that v0.1.0 printed.
func TestStoredRecordingsOpenWhole(t *testing.T) {
	files, err := replay.Find("testdata/version1/recording.yaml", "testdata/version1/wrapped.yaml", "testdata/v0.1.0/recordings")
	if err != nil {
		t.Fatal(err)
	}
	for _, file := range files {
		t.Run(file, func(t *testing.T) {
			data, err := os.ReadFile(file)
			if err != nil {
				t.Fatal(err)
			}
			s := parse(t, string(data))
			report := play(t, s, replay.Options{})
			if want := bytes.Count(data, []byte("\n  - ")); report.Steps != want {
				t.Errorf("%d of %d entries were read", report.Steps, want)
			}
			if report.Failure != nil && strings.Contains(report.Failure.Message, "panic") {
				t.Error(report.Failure)
			}
			if marshal(t, s) != string(data) {
				t.Error("written again, it is another file")
			}
		})
	}
}
