package replay

import (
	"path/filepath"
	"testing"
)

// Run plays every scenario in a folder, or one file, each as a subtest.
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
			report, err := Play(t.Context(), scenario, options)
			if err != nil {
				t.Fatal(err)
			}
			if report.Failure != nil {
				t.Error(report.Failure)
			}
		})
	}
}
