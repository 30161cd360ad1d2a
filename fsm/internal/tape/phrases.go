package tape

import (
	_ "embed"
	"strings"
	"sync"
)

// phraseList has a line for each run of words in this module's own errors and explanations.
// None can name anybody, since a name has no space. "go test ./fsm/internal/tape -update" adds
// the new ones.
//
//go:embed phrases.txt
var phraseList string

// phrases has them by their first word.
var phrases = sync.OnceValue(func() map[string][]string {
	byWord := map[string][]string{}
	for phrase := range strings.SplitSeq(strings.TrimSpace(phraseList), "\n") {
		word, _, _ := strings.Cut(phrase, " ")
		byWord[word] = append(byWord[word], phrase)
	}
	return byWord
})

// separators may stand between two phrases.
const separators = " ,:;()\n"

// ownWords returns a text with an ellipsis in place of all that is not one of our phrases, or
// the other phrase given. It is empty if there is none.
func ownWords(text, other string) string {
	var out strings.Builder
	kept := 0 // the text up to here has been dealt with
	for i := 0; i < len(text); i++ {
		if i > 0 && !isSeparator(text[i-1]) {
			continue
		}
		if length := phraseAt(text[i:], other); length > 0 {
			out.WriteString(elide(text[kept:i]) + text[i:i+length])
			kept = i + length
			i = kept
		}
	}
	if kept == 0 {
		return ""
	}
	return out.String() + elide(text[kept:])
}

func isSeparator(b byte) bool { return strings.IndexByte(separators, b) >= 0 }

// phraseAt returns the length of the longest phrase that the text begins with, or 0.
func phraseAt(text, other string) (length int) {
	try := func(phrase string) {
		if n := len(phrase); strings.HasPrefix(text, phrase) && (n == len(text) || isSeparator(text[n])) {
			length = max(length, n)
		}
	}
	word, _, _ := strings.Cut(text, " ")
	for _, phrase := range phrases()[word] {
		try(phrase)
	}
	try(other)
	return length
}

// elide keeps only the separators at the two ends.
func elide(text string) string {
	inner := strings.Trim(text, separators)
	if inner == "" {
		return text
	}
	before, after, _ := strings.Cut(text, inner)
	return before + "…" + after
}
