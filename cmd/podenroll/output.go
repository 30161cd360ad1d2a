package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"unicode"
	"unicode/utf16"

	"golang.org/x/term"
)

// colour is an ANSI foreground colour.
type colour int

const (
	red    colour = 31
	green  colour = 32
	yellow colour = 33
)

func isTerminal(w io.Writer) bool {
	f, ok := w.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

// paint colours text that goes to w, if w is a terminal and the user has not
// asked for no colour.
func paint(w io.Writer, c colour, text string) string {
	if !isTerminal(w) || os.Getenv("NO_COLOR") != "" || os.Getenv("TERM") == "dumb" {
		return text
	}
	return fmt.Sprintf("\x1b[%dm%s\x1b[0m", c, text)
}

// printJSON indents a document, whatever fields it has. It escapes the
// characters that JSON allows in a string and a terminal would act on.
func printJSON(w io.Writer, body []byte) error {
	var indented, out bytes.Buffer
	if err := json.Indent(&indented, bytes.TrimSpace(body), "", "  "); err != nil {
		return err
	}
	for _, r := range indented.String() + "\n" {
		if r == '\n' || unicode.IsPrint(r) {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	_, err := out.WriteTo(w)
	return err
}

// writeFile replaces a file only once all of its new contents are written. What
// is not a plain file, such as /dev/stdout or a link, is written through.
func writeFile(path string, data []byte) error {
	mode := fs.FileMode(0o644)
	if info, err := os.Lstat(path); err == nil {
		mode = info.Mode()
		if !mode.IsRegular() {
			return os.WriteFile(path, data, 0o644)
		}
	}
	f, err := os.CreateTemp(filepath.Dir(path), ".podenroll-*")
	var pathErr *fs.PathError
	if errors.As(err, &pathErr) {
		return fmt.Errorf("cannot write %q: %w", path, pathErr.Err)
	} else if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	_, err = f.Write(data)
	if err := errors.Join(err, f.Chmod(mode), f.Close()); err != nil {
		return fmt.Errorf("cannot write %q: %w", path, err)
	}
	return os.Rename(f.Name(), path)
}
