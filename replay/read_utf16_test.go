package replay_test

import (
	"bytes"
	"os/exec"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/podenroll/podenroll/replay"
)

// v0.1.0 opened these files as they are.
func TestUTF16WithoutAMarkOpensAfterTheConversionThatItsErrorNames(t *testing.T) {
	if _, err := exec.LookPath("iconv"); err != nil {
		t.Skip(err)
	}
	for name, order := range map[string]unicode.Endianness{"UTF-16LE": unicode.LittleEndian, "UTF-16BE": unicode.BigEndian} {
		stored, err := unicode.UTF16(order, unicode.IgnoreBOM).NewEncoder().Bytes([]byte(sample))
		if err != nil {
			t.Fatal(err)
		}
		if _, err := replay.Parse(name, stored); err == nil || !strings.Contains(err.Error(), "-f "+name) {
			t.Errorf("%s: the error does not name the conversion: %v", name, err)
		}
		iconv := exec.Command("iconv", "-f", name, "-t", "UTF-8")
		iconv.Stdin = bytes.NewReader(stored)
		converted, err := iconv.Output()
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(marshal(t, parse(t, sample)), marshal(t, parse(t, string(converted)))); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
}
