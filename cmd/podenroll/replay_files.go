package main

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/podenroll/podenroll/cmd/podenroll/internal/picture"
	"github.com/podenroll/podenroll/replay"
)

// load reads every file before any is played, and tells of every bad one.
func (o *replayOptions) load(paths []string) ([]*replay.Scenario, error) {
	files, err := replay.Find(paths...)
	if err != nil {
		return nil, err
	}
	if err := checkOutput("--record", o.record, files); err != nil {
		return nil, err
	}
	if err := checkOutput("--html", o.html, files); err != nil {
		return nil, err
	}
	if o.html != "" && o.record != "" && sameFile(o.html, o.record) {
		return nil, fmt.Errorf("--html and --record both name %q", o.html)
	}
	var scenarios []*replay.Scenario
	for _, file := range files {
		if s, err := replay.Load(file); err != nil {
			fmt.Fprintln(o.errOut, err)
		} else {
			scenarios = append(scenarios, s)
		}
	}
	if len(scenarios) < len(files) {
		return nil, exitError{status: exitInvalid}
	}
	return scenarios, nil
}

// checkOutput vets a flag that names a file to write.
func checkOutput(flag, path string, inputs []string) error {
	if path == "" {
		return nil
	}
	if len(inputs) != 1 {
		return fmt.Errorf("%s takes one scenario, not %d", flag, len(inputs))
	}
	if sameFile(path, inputs[0]) {
		return fmt.Errorf("%s would overwrite the scenario %q", flag, inputs[0])
	}
	return nil
}

// sameFile reports whether two paths lead to one file, which need not exist yet.
func sameFile(a, b string) bool {
	same := func(a, b string) bool {
		infoA, errA := os.Stat(a)
		infoB, errB := os.Stat(b)
		return errA == nil && errB == nil && os.SameFile(infoA, infoB)
	}
	return same(a, b) || filepath.Base(a) == filepath.Base(b) && same(filepath.Dir(a), filepath.Dir(b))
}

func writePicture(path string, page *picture.Picture, report replay.Report) error {
	data, err := page.HTML(report)
	if err != nil {
		return err
	}
	return writeFile(path, data)
}

func writeScenario(path string, s *replay.Scenario) error {
	data, err := s.Marshal()
	if err != nil {
		return err
	}
	return writeFile(path, data)
}
