// Package noticelimit decides which of a pod's failures and repairs are worth a log
// line or an Event. It goes by their texts and times, and knows nothing of pods.
package noticelimit

import (
	"regexp"
	"slices"
	"strings"
	"time"
)

const (
	// summaryEvery is how often something is told again that goes on.
	summaryEvery = time.Hour
	// maxNew bounds the failures that are told as new, for a pod whose errors never
	// repeat, or that fails and recovers in turns.
	maxNew = 8
)

// Limiter remembers what has been told about one pod. The zero Limiter has told
// nothing.
type Limiter struct {
	failing bool // the last notice was of a failure
	// fingerprints has those of the failures told since the last recovery.
	fingerprints []string
	lastText     string // of the last failure, which saves taking its fingerprint again
	toldAsNew    int    // up to maxNew
	failureTold  time.Time
	driftTold    time.Time
}

// Verdict is what to say of a failure.
type Verdict uint8

const (
	// Silent means that it has been told.
	Silent Verdict = iota
	// New means that it is unlike those before it.
	New
	// Summary means that it has been told, but not for an hour.
	Summary
)

// Failure takes a failure, and counts it as told unless the verdict is Silent.
func (l *Limiter) Failure(now time.Time, text string) Verdict {
	summaryDue := longAgo(l.failureTold, now)
	if summaryDue && len(l.fingerprints) == 0 {
		l.toldAsNew = 0
	}
	verdict := l.compare(text)
	if verdict == Silent && summaryDue {
		verdict = Summary
	}
	if verdict != Silent {
		l.failing = true
		l.failureTold = now
	}
	return verdict
}

// compare remembers a text, and tells whether it is New.
func (l *Limiter) compare(text string) Verdict {
	if text == l.lastText || l.toldAsNew >= maxNew {
		return Silent
	}
	l.lastText = text
	fingerprint := withoutNoise(text)
	if slices.Contains(l.fingerprints, fingerprint) {
		return Silent
	}
	l.fingerprints = append(l.fingerprints, fingerprint)
	l.toldAsNew++
	return New
}

// Failing reports whether a failure has been told, and not its end.
func (l *Limiter) Failing() bool { return l.failing }

// EndFailures makes every failure new again.
func (l *Limiter) EndFailures() {
	l.failing = false
	l.fingerprints = nil
	l.lastText = ""
}

// DriftIsNews reports whether a repair is worth telling of.
func (l *Limiter) DriftIsNews(now time.Time) bool { return longAgo(l.driftTold, now) }

// ToldDrift notes that one was.
func (l *Limiter) ToldDrift(now time.Time) { l.driftTold = now }

func longAgo(told, now time.Time) bool { return told.IsZero() || now.Sub(told) >= summaryEvery }

// noise matches what varies between two occurrences of one failure: ports,
// process IDs, descriptor numbers and addresses in memory.
var noise = regexp.MustCompile(`(\d\.\d+|\]|localhost):\d+|/proc/\d+(?:/task/\d+)?|/fd/\d+|(?i:\b(fd|pid|tid|port|descriptor|process|goroutine|stream id)[ =:#]+\d+)|\b0x[0-9a-f]{6,}`)

func withoutNoise(text string) string {
	// The pattern is slow, and finds nothing unless a number follows a separator.
	for i := 1; i < len(text); i++ {
		if text[i] >= '0' && text[i] <= '9' && strings.IndexByte(" =:#/({[,", text[i-1]) >= 0 {
			return noise.ReplaceAllString(text, "$1$2")
		}
	}
	return text
}
