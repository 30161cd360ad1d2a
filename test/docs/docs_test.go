package docs

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const root = "../.."

var module = os.DirFS(root)

func read(t *testing.T, name string) string {
	t.Helper()
	data, err := fs.ReadFile(module, name)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// filesEndingIn returns the module's files with one of the suffixes, but for what is built.
func filesEndingIn(t *testing.T, suffixes ...string) (names []string) {
	t.Helper()
	err := fs.WalkDir(module, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && slices.Contains([]string{".git", "bin", "dist"}, name) {
			return fs.SkipDir
		}
		if slices.ContainsFunc(suffixes, func(suffix string) bool { return strings.HasSuffix(name, suffix) }) {
			names = append(names, name)
		}
		return err
	})
	if err != nil || len(names) == 0 {
		t.Fatalf("%d files end in %v: %v", len(names), suffixes, err)
	}
	return names
}

func readAll(t *testing.T, names []string) string {
	t.Helper()
	var all strings.Builder
	for _, name := range names {
		all.WriteString(read(t, name))
	}
	return all.String()
}

func codeBlocks(page, language string) (blocks []string) {
	for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(page, -1) {
		blocks = append(blocks, match[1])
	}
	return blocks
}

var indentation = regexp.MustCompile(`(?m)^[ \t]+`)

func TestEverySnippetIsCodeThatCompiles(t *testing.T) {
	for language, suffix := range map[string]string{"go": ".go", "c": ".c"} {
		code := indentation.ReplaceAllString(readAll(t, filesEndingIn(t, suffix)), "")
		for _, page := range filesEndingIn(t, ".md") {
			for _, snippet := range codeBlocks(read(t, page), language) {
				if !strings.Contains(code, indentation.ReplaceAllString(snippet, "")) {
					t.Errorf("%s has a snippet that no file has; put it in snippets_test.go:\n%s", page, snippet)
				}
			}
		}
	}
}

var (
	link       = regexp.MustCompile(`\]\(([^)#:]*)(?:#([^)]+))?\)`)
	heading    = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInSlugs = regexp.MustCompile(`[^\pL\pN _-]`)
	testName   = regexp.MustCompile("`((?:Test|Fuzz|Benchmark)[A-Z]\\w*)`")
)

func anchorsOf(page string) (anchors []string) {
	for _, match := range heading.FindAllStringSubmatch(page, -1) {
		anchors = append(anchors, strings.ReplaceAll(notInSlugs.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-"))
	}
	return anchors
}

func TestLinksLeadToFilesAndHeadingsThatExist(t *testing.T) {
	for _, page := range filesEndingIn(t, ".md") {
		for _, match := range link.FindAllStringSubmatch(read(t, page), -1) {
			target, anchor := page, match[2]
			if match[1] != "" {
				target = path.Join(path.Dir(page), match[1])
			}
			if _, err := fs.Stat(module, target); err != nil {
				t.Errorf("%s: %v", page, err)
			} else if anchor != "" && !slices.Contains(anchorsOf(read(t, target)), anchor) {
				t.Errorf("%s: %s has no heading %q", page, target, anchor)
			}
		}
	}
}

func TestTheDocsNameOnlyTestsThatExist(t *testing.T) {
	tests := readAll(t, filesEndingIn(t, "_test.go"))
	for _, page := range filesEndingIn(t, ".md") {
		for _, match := range testName.FindAllStringSubmatch(read(t, page), -1) {
			if !strings.Contains(tests, "func "+match[1]+"(") {
				t.Errorf("%s names %s, which is no test", page, match[1])
			}
		}
	}
}
