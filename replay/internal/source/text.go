package source

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// toText returns a file as UTF-8 with no byte order mark, and with line feeds as
// its line ends. A file is UTF-8 unless its byte order mark says UTF-16.
func toText(data []byte) ([]byte, *Error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, invalid(1, "the file is not text: "+err.Error())
	}
	text = bytes.TrimLeft(text, "\ufeff") // converting a file can give it a second mark
	text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
	text = bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
	return text, nil
}

// checkCharacters refuses what the YAML parser would refuse without naming the line.
func checkCharacters(text []byte) *Error {
	for i := 0; i < len(text); {
		r, size := utf8.DecodeRune(text[i:])
		switch {
		case r == utf8.RuneError && size == 1:
			return invalid(lineAt(text, i), fmt.Sprintf("byte 0x%02x is not UTF-8: save the file as UTF-8", text[i]))
		case r == 0:
			return invalid(lineAt(text, i), "the control character U+0000 does not belong in a scenario; if this is UTF-16 without a byte order mark, convert it with iconv -f UTF-16LE -t UTF-8, or -f UTF-16BE")
		case isControl(r):
			return invalid(lineAt(text, i), fmt.Sprintf("the control character %U does not belong in a scenario", r))
		}
		i += size
	}
	return nil
}

// isControl reports whether YAML forbids a character.
func isControl(r rune) bool {
	switch r {
	case '\n', '\t', '\u0085':
		return false
	case 0xfffe, 0xffff:
		return true
	}
	return r < ' ' || r >= 0x7f && r < 0xa0
}

var jsonEscape = regexp.MustCompile(`\\u[dD][89abAB][[:xdigit:]]{2}\\u[[:xdigit:]]{4}|\\.`)

// jsonAsYAML rewrites the little JSON that the YAML parser refuses, line for
// line: tabs between tokens, escaped slashes and surrogate pairs.
func jsonAsYAML(data []byte) []byte {
	return jsonEscape.ReplaceAllFunc(bytes.ReplaceAll(data, []byte("\t"), []byte(" ")), func(escape []byte) []byte {
		if len(escape) == 2 && escape[1] != '/' {
			return escape
		}
		var text string
		if err := json.Unmarshal([]byte(`"`+string(escape)+`"`), &text); err != nil {
			return escape
		}
		quoted := strconv.Quote(text)
		return []byte(quoted[1 : len(quoted)-1])
	})
}
