package main

import (
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// runOnTerminal returns what a command writes to a pseudo-terminal.
func runOnTerminal(t *testing.T, args ...string) string {
	t.Helper()
	master, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		t.Skipf("no pseudo-terminal: %v", err)
	}
	defer master.Close()
	if err := unix.IoctlSetPointerInt(int(master.Fd()), unix.TIOCSPTLCK, 0); err != nil {
		t.Fatal(err)
	}
	number, err := unix.IoctlGetUint32(int(master.Fd()), unix.TIOCGPTN)
	if err != nil {
		t.Fatal(err)
	}
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		t.Fatal(err)
	}
	ran := make(chan error, 1)
	go func() {
		defer terminal.Close()
		ran <- runCLITo(t, terminal, args...)
	}()
	screen, _ := io.ReadAll(master) // it ends with EIO, once the terminal is closed
	if err := <-ran; err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(screen), "\r\n", "\n")
}

func TestColourOnlyOnATerminalAndWithoutNoColor(t *testing.T) {
	daemon := answeringStatus(t, mixedNode)
	for _, c := range []struct {
		term, noColor, output string
		coloured              bool
	}{
		{"xterm", "", "table", true},
		{"xterm", "1", "table", false},
		{"dumb", "", "table", false},
		{"xterm", "", "json", false},
	} {
		t.Setenv("TERM", c.term)
		t.Setenv("NO_COLOR", c.noColor)
		screen := runOnTerminal(t, "status", daemon, "-o", c.output)
		if strings.Contains(screen, "\x1b[31mFailed\x1b[0m") != c.coloured || strings.Contains(screen, "\x1b") != c.coloured {
			t.Errorf("%+v: %q", c, screen)
		}
		// A pipe gets the same text, in the same columns.
		expectOutput(t, regexp.MustCompile("\x1b\\[\\d+m").ReplaceAllString(screen, ""), "status", daemon, "-o", c.output)
	}
}
