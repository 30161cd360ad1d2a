package replay

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
)

// toYAML returns a file as the YAML parser takes it, however it was saved.
func toYAML(data []byte) ([]byte, *InputError) {
	if len(data) > maxFileSize {
		return nil, invalid(lineAt(data, maxFileSize), "the file is larger than the limit of 16 MiB")
	}
	data, problem := toUTF8(data)
	if problem != nil {
		return nil, problem
	}
	if json.Valid(data) {
		data = jsonAsYAML(data)
	}
	return data, nil
}

// decode returns the one document in a YAML text.
func decode(data []byte) (*yaml.Node, *InputError) {
	if problem := checkParseCost(data); problem != nil {
		return nil, problem
	}
	var root *yaml.Node
	input := &lineReader{rest: data}
	for decoder := yaml.NewDecoder(input); ; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF) && root == nil:
			return nil, invalid(1, "the file has no steps")
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, syntaxError(data, lineAt(data, len(data)-len(input.rest)), err)
		case len(document.Content) == 0 || isNull(document.Content[0]):
		case root != nil:
			return nil, invalid(document.Line, "a second document begins here: put each scenario in a file of its own")
		default:
			root = document.Content[0]
		}
	}
}

// lineReader gives out no more than a line at a time, so that what is left tells
// how far the parser has come.
type lineReader struct{ rest []byte }

func (r *lineReader) Read(p []byte) (int, error) {
	if len(r.rest) == 0 {
		return 0, io.EOF
	}
	n := min(len(p), len(r.rest))
	if end := bytes.IndexByte(r.rest[:n], '\n'); end >= 0 {
		n = end + 1
	}
	copy(p, r.rest[:n])
	r.rest = r.rest[n:]
	return n, nil
}

// toUTF8 also drops a byte order mark, and makes every line end in a line feed.
func toUTF8(data []byte) ([]byte, *InputError) {
	if len(data) >= 2 && (data[0] == 0 || data[1] == 0 || data[0] >= 0xfe && data[1] >= 0xfe) {
		order := unicode.LittleEndian
		if data[0] == 0 {
			order = unicode.BigEndian
		}
		decoded, err := unicode.UTF16(order, unicode.UseBOM).NewDecoder().Bytes(data)
		if err != nil {
			return nil, invalid(1, "the file is not valid UTF-16")
		}
		data = decoded
	}
	data = bytes.TrimLeft(data, "\ufeff")
	data = bytes.ReplaceAll(bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	for i := 0; i < len(data); {
		r, size := utf8.DecodeRune(data[i:])
		switch {
		case r == utf8.RuneError && size == 1:
			return nil, invalid(lineAt(data, i), fmt.Sprintf("byte 0x%02x is not UTF-8: save the file as UTF-8", data[i]))
		case r < ' ' && r != '\n' && r != '\t' || r >= 0x7f && r < 0xa0 && r != 0x85 || r == 0xfffe || r == 0xffff:
			return nil, invalid(lineAt(data, i), fmt.Sprintf("the control character %U does not belong in a scenario", r))
		}
		i += size
	}
	return data, nil
}

func lineAt(data []byte, offset int) int { return 1 + bytes.Count(data[:offset], []byte("\n")) }

// firstLines returns the first n lines of data.
func firstLines(data []byte, n int) []byte {
	size := 0
	for line := range bytes.Lines(data) {
		if n <= 0 {
			break
		}
		size += len(line)
		n--
	}
	return data[:size]
}

// lineNumbered returns the line of that number, or nothing if there is none.
func lineNumbered(data []byte, number int) []byte {
	return firstLines(data, number)[len(firstLines(data, number-1)):]
}

var jsonEscape = regexp.MustCompile(`\\u[dD][89abAB][[:xdigit:]]{2}\\u[[:xdigit:]]{4}|\\.`)

// jsonAsYAML rewrites the little JSON that the YAML parser refuses, line for
// line: tabs between tokens, escaped slashes and surrogate pairs.
func jsonAsYAML(data []byte) []byte {
	return jsonEscape.ReplaceAllFunc(bytes.ReplaceAll(data, []byte("\t"), []byte(" ")), func(escape []byte) []byte {
		var text string
		if len(escape) == 2 && escape[1] != '/' || json.Unmarshal([]byte(`"`+string(escape)+`"`), &text) != nil {
			return escape
		}
		quoted := strconv.Quote(text)
		return []byte(quoted[1 : len(quoted)-1])
	})
}

var yamlPrefix = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)

// syntaxError finds the line of a YAML error. The parser names the start of the
// enclosing block, the line before, or none, so the line is taken to be the
// first from there at which the file, cut short, fails in the same way. It is
// no later than the line that the parser reached.
func syntaxError(data []byte, reached int, err error) *InputError {
	split := func(err error) (line int, cause string) {
		match := yamlPrefix.FindStringSubmatch(err.Error())
		if match == nil {
			return 1, err.Error()
		}
		line, _ = strconv.Atoi(match[1])
		return max(line, 1), err.Error()[len(match[0]):]
	}
	low, cause := split(err)
	data = bytes.TrimRight(data, "\n")
	high := min(reached, lineAt(data, len(data)))
	low = min(low, high)
	// Each try is a parse, and most errors are within the parser's look-ahead.
	const lookAhead = 8
	for middle := max((low+high)/2, high-lookAhead); low < high; middle = (low + high) / 2 {
		if failsWith(firstLines(data, middle), cause) {
			high = middle
		} else {
			low = middle + 1
		}
	}
	switch line := lineNumbered(data, low); {
	case bytes.Contains(line[:len(line)-len(bytes.TrimLeft(line, " \t"))], []byte("\t")):
		cause = "indent with spaces, not tabs"
	case bytes.HasPrefix(line, []byte("```")):
		cause = "remove the Markdown fence (```) around the scenario"
	case bytes.Contains(line, []byte("\u00a0")) || bytes.Contains(lineNumbered(data, low-1), []byte("\u00a0")):
		cause += "; this line or the one before has a no-break space (U+00A0), which is no space to YAML"
	case bytes.Contains(line, []byte(": *")):
		cause += "; put quotes around a pattern that begins with *"
	case bytes.HasPrefix(bytes.TrimLeft(line, " "), []byte("- ")) && strings.HasPrefix(cause, "mapping values are not allowed"):
		cause += "; if this is a step, it may be indented too far"
	}
	return invalid(low, "not valid YAML: "+cause)
}

// failsWith reports whether parsing data gives an error with that cause.
func failsWith(data []byte, cause string) bool {
	// The last try's tree is garbage. Left to itself, the collector would let a
	// second one as large grow beside it.
	if len(data) > 1<<20 {
		runtime.GC()
	}
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		if err := decoder.Decode(new(yaml.Node)); err != nil {
			return !errors.Is(err, io.EOF) && strings.HasSuffix(err.Error(), cause)
		}
	}
}
