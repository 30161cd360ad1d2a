package source

import (
	"bytes"
	"io"
)

// lineAt returns the number of the line that has the byte at offset.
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
