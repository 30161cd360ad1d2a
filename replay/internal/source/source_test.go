package source

import (
	"maps"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

func mustParse(t *testing.T, text string) *Document {
	t.Helper()
	document, problem := Parse([]byte(text))
	if problem != nil {
		t.Fatalf("%q: %+v", text, problem)
	}
	return document
}

func TestEveryFormOfAFileGivesTheSameValueOnTheSameLine(t *testing.T) {
	for name, text := range map[string]string{
		"UTF-8":           "\na: é/",
		"CRLF":            "\r\na: é/\r\n",
		"CR":              "\ra: é/\r",
		"a mark":          "\ufeff\na: é/",
		"two marks":       "\ufeff\ufeff{\n\t\"a\": \"é\\/\"}",
		"UTF-16LE":        "\xff\xfe\n\x00a\x00:\x00 \x00\xe9\x00/\x00",
		"UTF-16BE":        "\xfe\xff\x00\n\x00a\x00:\x00 \x00\xe9\x00/",
		"JSON":            "{\n\t\"a\": \"\\u00e9\\/\"}",
		"empty documents": "---\na: é/\n---\n---\n",
	} {
		if value := mustParse(t, text).Root.Content[1]; value.Value != "é/" || value.Line != 2 {
			t.Errorf("%s: %q on line %d", name, value.Value, value.Line)
		}
	}
}

func TestJSONEscapes(t *testing.T) {
	if got := mustParse(t, `["\ud83d\ude00 \\/ \" \n"]`).Root.Content[0].Value; got != "😀 \\/ \" \n" {
		t.Errorf("got %q", got)
	}
}

func TestAnErrorNamesTheLineAndTheCause(t *testing.T) {
	items := strings.Repeat("  - a\n", 30)
	for _, c := range []struct {
		text  string
		line  int
		cause string
	}{
		{"# nothing\n", 1, "no steps"},
		{"a: 1\n---\nb: 2\n", 2, "a second document"},
		{"a: 1\nb: \xe9", 2, "byte 0xe9"},
		{"\ufeffa: 1\nb: \xe9", 2, "byte 0xe9"},
		{"a\x00:\x00", 1, "UTF-16 without a byte order mark"},
		{"a:\n\x1f", 2, "U+001F"},
		{"a:\n\x7f", 2, "U+007F"},
		{"a:\n\u009f", 2, "U+009F"},
		{"a:\n\ufffe", 2, "U+FFFE"},
		{"a:\n  - b\n\t- c\n", 3, "indent with spaces"},
		{"```\na: b\n", 1, "Markdown fence"},
		{"x: y\na:\u00a0b\n", 2, "no-break space"},
		{"a:\u00a0b\nc: d\n", 2, "no-break space"},
		{"a: b\nc: *\n", 2, "put quotes around"},
		{"a:\n  - b: c\n      - d: e\n", 3, "indented too far"},
		{"a:\n" + items + " b\n" + items, 32, "not valid YAML: did not find expected key"},
		{"a:\n" + items + "  - *b\n" + strings.Repeat("\n", 30) + items, 32, "unknown anchor"},
		{"a:\n" + items + "  - [b\n\n\n", 32, "not valid YAML: did not find expected ','"},
		{"\n" + strings.Repeat("#", MaxSize), 2, "larger than the limit"},
		{"\n" + strings.Repeat("[", maxMarks+1), 2, "limit of 7 million"},
	} {
		_, problem := Parse([]byte(c.text))
		if problem == nil || problem.Line != c.line || !strings.Contains(problem.Cause, c.cause) {
			t.Errorf("%.40q: got %+v, want %q on line %d", c.text, problem, c.cause, c.line)
		}
	}
}

func TestAFileAtTheLimitsIsAllowed(t *testing.T) {
	const head = "a: \"\t\u0085\u00a0\ufffd~\"\n"
	mustParse(t, head+strings.Repeat(" ", MaxSize-len(head)))
}

func TestWhatCountsAsAMark(t *testing.T) {
	almostFull := strings.Repeat(",", maxMarks-2)
	for text, marks := range map[string]int{
		"[{": 2, "[{,": 3, ":": 2, ":,": 3, "?,": 3, "###": 2, "#,": 3, "# #": 4,
		":-a": 2, ":- ": 3, ":-": 3, ":-\u2028": 3,
	} {
		if refused := CheckCost([]byte(almostFull+text)) != nil; refused != (marks > 2) {
			t.Errorf("%q has %d marks, and refused is %t", text, marks, refused)
		}
	}
	if problem := CheckCost([]byte("#," + almostFull)); problem == nil {
		t.Error("a comment at the very start is not counted")
	}
}

func TestATagDirectiveCountsForEachTag(t *testing.T) {
	const length = 1 << 12
	directive := "\n%TAG " + strings.Repeat("x", length-len("%TAG \n")) + "\n"
	atLimit := directive + strings.Repeat("!", MaxSize/length)
	if problem := CheckCost([]byte(atLimit)); problem != nil {
		t.Errorf("at the limit: %+v", problem)
	}
	if problem := CheckCost([]byte(atLimit + "!")); problem == nil || problem.Line != 2 {
		t.Errorf("past the limit: %+v", problem)
	}
}

func TestLaterLines(t *testing.T) {
	document := mustParse(t, "- \"é\u2028\"\n- &x # why\n  one\n\n  two  \n  three\n- [é, four\n  five, six]\n- >\n  seven\n  eight\n")
	items := document.Root.Content
	for _, c := range []struct {
		node *yaml.Node
		want map[int]string
	}{
		{items[1], map[int]string{6: "two", 7: "three"}},
		{items[2].Content[1], map[int]string{9: "five"}},
		{items[2].Content[2], map[int]string{}},
		{items[3], map[int]string{12: "eight"}},
	} {
		if got := maps.Collect(document.LaterLines(c.node)); !maps.Equal(got, c.want) {
			t.Errorf("%q: got %v, want %v", c.node.Value, got, c.want)
		}
	}
}

func TestResolveAndIsNull(t *testing.T) {
	items := mustParse(t, "[&a ~, *a, 'null']").Root.Content
	if !IsNull(Resolve(items[1])) || IsNull(Resolve(items[2])) {
		t.Error("an alias of null must be null, and a quoted null must not")
	}
}
