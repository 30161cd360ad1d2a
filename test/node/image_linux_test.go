package node

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"
)

// image is a container image of one layer.
type image struct {
	files      []imageFile
	env        []string
	entrypoint []string
}

type imageFile struct{ source, target string }

// readDockerfile returns the image that a Dockerfile describes. It knows only the
// instructions that need no container to run in.
func readDockerfile(text, context string) (image, error) {
	var img image
	for line := range strings.Lines(strings.ReplaceAll(text, "\\\n", " ")) {
		instruction, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
		words := strings.Fields(rest)
		switch {
		case instruction == "", strings.HasPrefix(instruction, "#"):
		case instruction == "FROM" && rest == "scratch":
		case instruction == "ENV":
			img.env = append(img.env, words...)
		case instruction == "COPY" && len(words) >= 2:
			img.files = append(img.files, copiedFiles(context, words[:len(words)-1], words[len(words)-1])...)
		case instruction == "ENTRYPOINT":
			if err := json.Unmarshal([]byte(rest), &img.entrypoint); err != nil {
				return image{}, fmt.Errorf("%q: %w", line, err)
			}
		default:
			return image{}, fmt.Errorf("cannot follow %q", line)
		}
	}
	return img, nil
}

func copiedFiles(context string, sources []string, destination string) []imageFile {
	var files []imageFile
	for _, source := range sources {
		target := destination
		if strings.HasSuffix(destination, "/") {
			target += path.Base(source)
		}
		files = append(files, imageFile{filepath.Join(context, source), target})
	}
	return files
}

// save writes the image under its names, in the form of "docker save".
func (img image) save(t *testing.T, file string, names ...string) {
	t.Helper()
	var contents []tarEntry
	for _, f := range img.files {
		info, err := os.Stat(f.source)
		must(t, err)
		contents = append(contents, tarEntry{strings.TrimPrefix(f.target, "/"), info.Mode(), readFile(t, f.source)})
	}
	layer := archive(t, contents)

	var config struct {
		Architecture string `json:"architecture"`
		OS           string `json:"os"`
		Config       struct {
			Env, Entrypoint []string
		} `json:"config"`
		RootFS struct {
			Type    string   `json:"type"`
			DiffIDs []string `json:"diff_ids"`
		} `json:"rootfs"`
	}
	config.Architecture, config.OS = "amd64", "linux"
	config.Config.Env, config.Config.Entrypoint = img.env, img.entrypoint
	config.RootFS.Type = "layers"
	config.RootFS.DiffIDs = []string{fmt.Sprintf("sha256:%x", sha256.Sum256(layer))}
	configJSON, err := json.Marshal(config)
	must(t, err)

	manifestJSON, err := json.Marshal([]struct {
		Config           string
		RepoTags, Layers []string
	}{{"config.json", names, []string{"layer.tar"}}})
	must(t, err)

	writeFile(t, file, archive(t, []tarEntry{
		{"manifest.json", 0o644, manifestJSON}, {"config.json", 0o644, configJSON}, {"layer.tar", 0o644, layer},
	}))
}

type tarEntry struct {
	name    string
	mode    os.FileMode
	content []byte
}

func archive(t *testing.T, entries []tarEntry) []byte {
	t.Helper()
	var buffer bytes.Buffer
	w := tar.NewWriter(&buffer)
	for _, e := range entries {
		must(t, w.WriteHeader(&tar.Header{Name: e.name, Mode: int64(e.mode.Perm()), Size: int64(len(e.content))}))
		_, err := w.Write(e.content)
		must(t, err)
	}
	must(t, w.Close())
	return buffer.Bytes()
}

// This needs no VM, so "make test" tells when the Dockerfile has outgrown the reader.
func TestTheDockerfileCanBeFollowed(t *testing.T) {
	text := string(readFile(t, deployFile("Dockerfile")))
	img, err := readDockerfile(text, repository)
	must(t, err)
	var hasEntrypoint bool
	for _, f := range img.files {
		hasEntrypoint = hasEntrypoint || f.target == img.entrypoint[0]
	}
	if !hasEntrypoint {
		t.Errorf("the entry point %q is not among %v", img.entrypoint, img.files)
	}
	if _, err := readDockerfile(text+"RUN true\n", repository); err == nil {
		t.Error("an instruction that cannot be followed is ignored")
	}
}
