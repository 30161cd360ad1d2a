package fsm

import (
	"net/netip"
	"time"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/fsm/internal/podstate"
	"github.com/podenroll/podenroll/fsm/internal/sched"
)

// This file is part of the stored form of a recording: see recording_format.go.

type storedLead struct {
	IPs       []netip.Addr   `json:"ips,omitempty"`
	Path      string         `json:"path,omitempty"`
	Reported  bool           `json:"reported,omitempty"`
	Added     bool           `json:"added,omitempty"`
	Waiting   bool           `json:"waiting,omitempty"`
	Announced bool           `json:"announced,omitempty"`
	Cookie    uint64         `json:"cookie,omitempty"`
	Misses    int            `json:"misses,omitempty"`
	Sight     storedSight    `json:"sight,omitempty"`
	Progress  storedProgress `json:"progress,omitempty"`
}

func storeLead(l podstate.Lead) storedLead {
	return storedLead{
		IPs: l.Location.IPs, Path: l.Location.Path,
		Reported: l.Reported, Added: l.Added, Waiting: l.Waiting, Announced: l.Announced,
		Cookie: l.Sandbox.Cookie, Misses: l.Misses, Sight: storedSight(l.Sight), Progress: storedProgress(l.Progress),
	}
}

func (s storedLead) load() podstate.Lead {
	return podstate.Lead{
		Location: podstate.Location{IPs: s.IPs, Path: s.Path},
		Reported: s.Reported, Added: s.Added, Waiting: s.Waiting, Announced: s.Announced,
		Sandbox: backend.Sandbox{Cookie: s.Cookie}, Misses: s.Misses, Sight: podstate.Sight(s.Sight), Progress: podstate.Progress(s.Progress),
	}
}

type (
	storedSight    podstate.Sight
	storedProgress podstate.Progress
	storedLane     sched.Lane
)

var (
	sightNames = [...]string{
		podstate.Unseen: "unseen", podstate.Gone: "gone", podstate.Bare: "bare",
		podstate.OldPrograms: "oldPrograms", podstate.Outdated: "outdated", podstate.Enforced: "enforced",
	}
	progressNames = [...]string{podstate.ToVisit: "toVisit", podstate.Visiting: "visiting", podstate.Visited: "visited", podstate.Deferred: "deferred"}
	laneNames     = [...]string{
		sched.Added: "added", sched.Ongoing: "ongoing", sched.New: "new", sched.Inherited: "inherited",
		sched.Check: "check", sched.Backlog: "backlog", sched.Retry: "retry",
	}
)

func (s storedSight) MarshalText() ([]byte, error) { return []byte(nameOf(sightNames[:], s)), nil }
func (s *storedSight) UnmarshalText(text []byte) error {
	return parseName(sightNames[:], "sight", text, s)
}

func (s storedProgress) MarshalText() ([]byte, error) {
	return []byte(nameOf(progressNames[:], s)), nil
}

func (s *storedProgress) UnmarshalText(text []byte) error {
	return parseName(progressNames[:], "progress", text, s)
}

func (s storedLane) MarshalText() ([]byte, error) { return []byte(nameOf(laneNames[:], s)), nil }
func (s *storedLane) UnmarshalText(text []byte) error {
	return parseName(laneNames[:], "priority", text, s)
}

type storedAverage struct {
	Mean    offset `json:"mean"`
	Samples int    `json:"samples"`
}

func storeAverage(a sched.Average) storedAverage { return storedAverage{offset(a.Mean), a.Samples} }

func (s storedAverage) load() sched.Average {
	return sched.Average{Mean: time.Duration(s.Mean), Samples: max(s.Samples, 0)}
}
