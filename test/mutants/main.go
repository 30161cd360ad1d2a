// Command mutants shows that the property tests can fail. It builds them again
// and again, each time with one deliberate fault laid over the production code,
// and fails unless generated histories alone catch every one.
//
// Run it from the module's root. Arguments choose the mutants whose names contain
// them.
package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var (
	budget = flag.Int("histories", 30000, "the most histories that a mutant gets")
	seed   = flag.Uint64("seed", 1, "rapid's seed")
)

// suites pairs each list of mutants with the test of package proptest that must catch them.
var suites = []struct {
	test    string
	mutants []mutant
}{{"TestCore", mutants}, {"TestPlans", planMutants}}

func main() {
	flag.Parse()
	if err := run(flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "mutants:", err)
		os.Exit(1)
	}
}

func run(filters []string) error {
	dir, err := os.MkdirTemp("", "mutants")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	fmt.Printf("%-48s %9s %6s  %s\n", "MUTANT", "HISTORIES", "STEPS", "CAUGHT BY")
	passed, failed := 0, 0
	for _, suite := range suites {
		chosen := slices.DeleteFunc(slices.Clone(suite.mutants), func(m mutant) bool { return !m.matches(filters) })
		if len(chosen) == 0 {
			continue
		}
		// A test that fails by itself would catch anything.
		if caught, err := hunt(dir, suite.test, mutant{}); !errors.Is(err, errSurvived) {
			return fmt.Errorf("%s does not pass without a mutant: %+v: %w", suite.test, caught, cmp.Or(err, errors.New("a guarantee broke")))
		}
		for _, m := range chosen {
			if caught, err := hunt(dir, suite.test, m); err != nil {
				failed++
				fmt.Printf("%-48s FAILED: %v\n", m.name, err)
			} else {
				passed++
				fmt.Printf("%-48s %9d %6s  %s\n", m.name, caught.histories, caught.steps, caught.guarantee)
			}
		}
	}
	fmt.Printf("%d caught, %d not\n", passed, failed)
	if failed > 0 || passed == 0 {
		return errors.New("not every mutant was caught")
	}
	return nil
}

// matches reports whether the mutant's name contains one of the filters, or there are none.
func (m mutant) matches(filters []string) bool {
	return len(filters) == 0 || slices.ContainsFunc(filters, func(f string) bool { return strings.Contains(m.name, f) })
}

// apply returns the new contents of each file that a mutant changes.
func (m mutant) apply(root string) (map[string]string, error) {
	files := map[string]string{}
	for _, e := range m.edits {
		if files[e.file] == "" {
			data, err := os.ReadFile(filepath.Join(root, e.file))
			if err != nil {
				return nil, err
			}
			files[e.file] = string(data)
		}
		if n := strings.Count(files[e.file], e.old); n != 1 {
			return nil, fmt.Errorf("it no longer applies: %s has %q %d times", e.file, e.old, n)
		}
		files[e.file] = strings.Replace(files[e.file], e.old, e.new, 1)
	}
	return files, nil
}

// overlay writes the mutant's files, and the list of them that go build reads.
func (m mutant) overlay(dir string) (string, error) {
	files, err := m.apply(".")
	if err != nil {
		return "", err
	}
	replace := map[string]string{}
	for file, text := range files {
		replace[file] = filepath.Join(dir, strings.ReplaceAll(file, "/", "-"))
		if err := os.WriteFile(replace[file], []byte(text), 0o644); err != nil {
			return "", err
		}
	}
	data, err := json.Marshal(struct{ Replace map[string]string }{replace})
	if err != nil {
		return "", err
	}
	path := filepath.Join(dir, "overlay.json")
	return path, os.WriteFile(path, data, 0o644)
}

type catch struct {
	histories        int
	steps, guarantee string
}

var (
	errSurvived = errors.New("it survived")
	verdict     = regexp.MustCompile(`(?s)failed after (\d+) tests: .*?guarantee ([a-z-]+):.*?shrunk to (\d+) steps`)
)

func hunt(dir, test string, m mutant) (catch, error) {
	overlay, err := m.overlay(dir)
	if err != nil {
		return catch{}, err
	}
	cmd := exec.Command("go", "test", "-overlay", overlay, "-vet=off", "-count=1", "-run", "^"+test+"$", "./proptest",
		"-rapid.checks", strconv.Itoa(*budget), "-rapid.seed", strconv.FormatUint(*seed, 10))
	cmd.Env = append(os.Environ(), "PROPTEST_DIR="+dir)
	out, err := cmd.CombinedOutput()
	if err == nil {
		return catch{}, errSurvived
	}
	match := verdict.FindStringSubmatch(string(out))
	if match == nil {
		return catch{}, fmt.Errorf("no guarantee caught it, but the test ended with %w:\n%.2000s", err, out)
	}
	passed, err := strconv.Atoi(match[1])
	return catch{histories: passed + 1, guarantee: match[2], steps: match[3]}, err
}
