package replay

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/podenroll/podenroll/replay/internal/source"
)

// Find returns the scenario files that the paths name: a file as it is, and for
// a folder every .yaml, .yml and .json file in or below it that is not hidden,
// sorted. A folder without one is an error.
func Find(paths ...string) ([]string, error) {
	var files []string
	for _, path := range paths {
		info, err := os.Stat(path)
		if err != nil {
			return nil, fileError(path, err)
		}
		if !info.IsDir() {
			files = append(files, path)
			continue
		}
		before := len(files)
		err = fs.WalkDir(os.DirFS(path), ".", func(name string, entry fs.DirEntry, err error) error {
			hidden := err == nil && name != "." && strings.HasPrefix(entry.Name(), ".")
			switch {
			case err != nil:
				return fileError(filepath.Join(path, name), err)
			case hidden && entry.IsDir():
				return fs.SkipDir
			case !hidden && !entry.IsDir() && slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(name))):
				files = append(files, filepath.Join(path, name))
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
		if len(files) == before {
			return nil, &InputError{File: path, Cause: "the folder has no .yaml, .yml or .json file"}
		}
	}
	return files, nil
}

func fileError(path string, err error) error {
	var pathErr *fs.PathError
	if errors.As(err, &pathErr) {
		err = pathErr.Err
	}
	return &InputError{File: path, Cause: err.Error()}
}

// Load reads a scenario file. Its error is an [*InputError].
func Load(path string) (*Scenario, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, fileError(path, err)
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, source.MaxSize+1))
	if err != nil {
		return nil, fileError(path, err)
	}
	return Parse(path, data)
}

// Parse reads a scenario from YAML or JSON, in UTF-8 or UTF-16. The file name is
// for messages. Its error is an [*InputError].
func Parse(file string, data []byte) (*Scenario, error) {
	s := &Scenario{File: file, Settings: DefaultSettings(), Seed: 1}
	problem := s.read(data)
	if problem == nil {
		problem = s.validate()
	}
	if problem != nil {
		problem.File = file
		return nil, problem
	}
	return s, nil
}

func (s *Scenario) read(data []byte) *InputError {
	document, problem := source.Parse(data)
	if problem != nil {
		return invalid(problem.Line, problem.Cause)
	}
	s.fileState = document.State
	r := &reader{document: document, lists: map[*yaml.Node][]Step{}, anchored: map[anchoredStep]Step{}}
	r.scenario(document.Root, s)
	return r.problem
}
