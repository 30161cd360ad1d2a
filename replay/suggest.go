package replay

import (
	"fmt"
	"strings"
)

// unknown returns the message for a word that is not among the valid ones.
func unknown(kind, word string, valid []string) string {
	if len(word) > 80 {
		word = word[:80] + "..."
	}
	message := fmt.Sprintf("unknown %s %q", kind, word)
	if near := nearest(word, valid); near != "" {
		return fmt.Sprintf("%s; did you mean %q?", message, near)
	}
	if len(valid) > 40 {
		return fmt.Sprintf("%s; valid are %s and others", message, strings.Join(valid[:12], ", "))
	}
	return fmt.Sprintf("%s; valid are %s", message, strings.Join(valid, ", "))
}

// nearest returns the valid word that word is most likely a misspelling of, or "".
func nearest(word string, valid []string) string {
	best, least := "", len(word)/2+2
	for _, candidate := range valid {
		if d := distance(strings.ToLower(word), strings.ToLower(candidate)); d < least && d < len(candidate) {
			best = candidate
			least = d
		}
	}
	return best
}

// distance counts the insertions, deletions, substitutions and swaps of
// neighbours that turn a into b.
func distance(a, b string) int {
	var twoBack, previous []int
	for i := range len(a) + 1 {
		row := make([]int, len(b)+1)
		for j := range row {
			switch {
			case i == 0 || j == 0:
				row[j] = i + j
			case a[i-1] == b[j-1]:
				row[j] = previous[j-1]
			default:
				row[j] = 1 + min(previous[j-1], previous[j], row[j-1])
				if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
					row[j] = min(row[j], twoBack[j-2]+1)
				}
			}
		}
		twoBack = previous
		previous = row
	}
	return previous[len(b)]
}
