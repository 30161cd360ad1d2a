package source

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"runtime"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

var yamlPrefix = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)

// syntaxError finds the line of a YAML error. The parser names the start of the
// enclosing block, the line before, or none, so the line is taken to be the
// first from there at which the file, cut short, fails in the same way. It is
// no later than the line that the parser reached.
func syntaxError(data []byte, reached int, err error) *Error {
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
	return invalid(low, "not valid YAML: "+withAdvice(cause, data, low))
}

// withAdvice adds to the parser's cause, or replaces it, if the line of that number
// shows a common mistake.
func withAdvice(cause string, data []byte, number int) string {
	switch line := lineNumbered(data, number); {
	case bytes.Contains(line[:len(line)-len(bytes.TrimLeft(line, " \t"))], []byte("\t")):
		return "indent with spaces, not tabs"
	case bytes.HasPrefix(line, []byte("```")):
		return "remove the Markdown fence (```) around the scenario"
	case bytes.Contains(line, []byte("\u00a0")) || bytes.Contains(lineNumbered(data, number-1), []byte("\u00a0")):
		return cause + "; this line or the one before has a no-break space (U+00A0), which is no space to YAML"
	case bytes.Contains(line, []byte(": *")):
		return cause + "; put quotes around a pattern that begins with *"
	case bytes.HasPrefix(bytes.TrimLeft(line, " "), []byte("- ")) && strings.HasPrefix(cause, "mapping values are not allowed"):
		return cause + "; if this is a step, it may be indented too far"
	}
	return cause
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
