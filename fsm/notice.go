package fsm

import (
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/podenroll/podenroll/backend"
)

// Notice is something worth a log line or a Kubernetes Event. Unlike
// transitions, notices do not repeat with every retry.
type Notice struct {
	Kind NoticeKind
	// Time is when it happened.
	Time time.Time
	// Pod is the pod as the machine knows it. It is zero if Op is the list of
	// leftovers.
	Pod Pod
	// Op and Err are the call that fails.
	Op  backend.Op
	Err error
	// Failures counts the failures in a row, and Since is the time of the first.
	Failures int
	Since    time.Time
	// Reason says what has drifted.
	Reason string
}

// NoticeKind tells what a [Notice] is about. More kinds may be added.
type NoticeKind string

const (
	// NoticeFailing tells of a failure that is new for the pod.
	NoticeFailing NoticeKind = "failing"
	// NoticeStillFailing is the hourly summary of a pod that keeps failing.
	NoticeStillFailing NoticeKind = "still failing"
	// NoticeRecovered tells that a failure which was told of has ended.
	NoticeRecovered NoticeKind = "recovered"
	// NoticeDrifted tells that a pod needs a repair, at most once an hour.
	NoticeDrifted NoticeKind = "drifted"
	// NoticePruned tells that an orphan's leftovers were removed.
	NoticePruned NoticeKind = "pruned"
	// NoticeUnprotected tells that a pod which cannot be inspected has turned out
	// to have no marker, and so is no longer [Status.Presumed].
	NoticeUnprotected NoticeKind = "unprotected"
	// NoticeSkipped tells that an uninstall could not look into a pod that has
	// neither marker nor annotation, and has gone on without it.
	NoticeSkipped NoticeKind = "skipped"
)

const (
	summaryEvery = time.Hour
	// newsLimit bounds the failures that are told as new, for a pod whose errors
	// never repeat or that fails and recovers in turns.
	newsLimit = 8
)

// quiet remembers what has been told about one pod.
type quiet struct {
	failing bool     // the last notice was of a failure
	seen    []string // fingerprints since the last recovery
	last    string   // the last failure's own text, to save the fingerprinting
	news    int      // failures told as new
	toldAt  time.Time
	driftAt time.Time
}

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

func (c *Core) notice(n Notice) {
	n.Time = c.now
	c.out.Notices = append(c.out.Notices, n)
}

func (c *Core) noticeFailure(q *quiet, f *failure, n Notice) {
	rested := q.toldAt.IsZero() || c.now.Sub(q.toldAt) >= summaryEvery
	if rested && len(q.seen) == 0 {
		q.news = 0
	}
	if text := string(f.op) + ": " + f.err.Error(); text != q.last && q.news < newsLimit {
		q.last = text
		if fingerprint := withoutNoise(text); !slices.Contains(q.seen, fingerprint) {
			q.seen = append(q.seen, fingerprint)
			q.news++
			n.Kind = NoticeFailing
		}
	}
	if n.Kind == "" {
		if !rested {
			return
		}
		n.Kind = NoticeStillFailing
	}
	q.failing, q.toldAt = true, c.now
	n.Op, n.Err = f.op, f.err
	c.notice(n)
}

func (q *quiet) forgetFailures() { q.failing, q.seen, q.last = false, nil, "" }

func (c *Core) noticeRecovery(p *tracked) {
	if q := p.quiet; q != nil && q.failing {
		q.forgetFailures()
		c.notice(Notice{Kind: NoticeRecovered, Pod: p.view()})
	}
}

func (c *Core) noticeDrift(p *tracked, why reason) {
	if p.quiet == nil {
		p.quiet = &quiet{}
	}
	if q := p.quiet; q.driftAt.IsZero() || c.now.Sub(q.driftAt) >= summaryEvery {
		q.driftAt = c.now
		c.notice(Notice{Kind: NoticeDrifted, Pod: p.view(), Reason: reasonTexts[why]})
	}
}
