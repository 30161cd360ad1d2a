package replay

import (
	"path/filepath"
	"testing"
	"testing/synctest"
)

// Run plays every scenario in a folder, or one file, each as a subtest. With
// [Options.Quiesce], each gets a synctest bubble.
func Run(t *testing.T, path string, options Options) {
	t.Helper()
	files, err := Find(path)
	if err != nil {
		t.Fatal(err)
	}
	for _, file := range files {
		name, err := filepath.Rel(path, file)
		if err != nil || name == "." {
			name = filepath.Base(file)
		}
		t.Run(filepath.ToSlash(name), func(t *testing.T) {
			scenario, err := Load(file)
			if err != nil {
				t.Fatal(err)
			}
			play := func(t *testing.T) {
				if report, err := Play(t.Context(), scenario, options); err != nil {
					t.Error(err)
				} else if report.Failure != nil {
					t.Error(report.Failure)
				}
			}
			if options.Quiesce == nil {
				play(t)
			} else {
				synctest.Test(t, play)
			}
		})
	}
}
