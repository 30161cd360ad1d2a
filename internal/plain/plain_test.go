package plain

import "testing"

func TestText(t *testing.T) {
	for in, want := range map[string]string{
		`shop/wéb "x" → y`:    `shop/wéb "x" → y`,
		"a\x1b[2Jb\nc\u202ed": `a\x1b[2Jb\nc\u202ed`,
		"\x9b31m":             "\ufffd31m",
	} {
		if got := Text(in); got != want {
			t.Errorf("Text(%q) = %q, want %q", in, got, want)
		}
	}
}
