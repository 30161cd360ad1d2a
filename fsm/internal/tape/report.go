package tape

import (
	"time"

	"github.com/podenroll/podenroll/backend"
)

// Report is an inspection. It leaves out the hooks, by which nothing is decided.
type Report struct {
	Running bool    `json:"running,omitempty"`
	Control finding `json:"control"`
	XDP     finding `json:"xdp"`
	TC      finding `json:"tc"`
	// Others has the cookies of [backend.Report.Others].
	Others []uint64 `json:"others,omitempty"`
	// Parts is [backend.Report.Named].
	Parts []namedPart `json:"parts,omitempty"`
}

type namedPart struct {
	Name    string   `json:"name"`
	Is      finding  `json:"is"`
	After   []string `json:"after,omitempty"`
	Every   Offset   `json:"every,omitempty"`
	Surplus bool     `json:"surplus,omitempty"`
	Step    bool     `json:"step,omitempty"`
}

// Store sets s to the stored form of an inspection. It reuses the memory that s has.
func (s *Report) Store(r *backend.Report) {
	s.Running = r.Running
	s.Control, s.XDP, s.TC = finding(r.Parts[backend.Control]), finding(r.Parts[backend.XDP]), finding(r.Parts[backend.TC])
	s.Others, s.Parts = s.Others[:0], s.Parts[:0]
	for _, other := range r.Others {
		s.Others = append(s.Others, other.Cookie)
	}
	for _, part := range r.Named {
		s.Parts = append(s.Parts, namedPart{Name: part.Name, Is: finding(part.Finding), After: part.After, Every: Offset(part.Every), Surplus: part.Surplus, Step: part.Step})
	}
}

// Load returns the inspection, or the zero Report for nil.
func (s *Report) Load() backend.Report {
	if s == nil {
		return backend.Report{}
	}
	r := backend.Report{Running: s.Running, Parts: [3]backend.Finding{backend.Finding(s.Control), backend.Finding(s.XDP), backend.Finding(s.TC)}}
	for _, cookie := range s.Others {
		r.Others = append(r.Others, backend.Sandbox{Cookie: cookie})
	}
	for _, part := range s.Parts {
		spec := backend.PartSpec{Name: part.Name, After: part.After, Every: time.Duration(part.Every)}
		r.Named = append(r.Named, backend.PartReport{PartSpec: spec, Finding: backend.Finding(part.Is), Surplus: part.Surplus, Step: part.Step})
	}
	return r
}

// Found is what a check found on a hook, in place of the daemon's program at work.
type Found struct {
	Interface string `json:"interface"`
	Point     string `json:"point"`
	// Program and ID are those of the program that is there, if one is. Want is the daemon's ID.
	Program string `json:"program,omitempty"`
	ID      uint32 `json:"id,omitempty"`
	Want    uint32 `json:"want,omitempty"`
	// Bypassed tells how packets get past the program, if they do.
	Bypassed string `json:"bypassed,omitempty"`
}

// maxFound bounds the hooks of one entry.
const maxFound = 8

// StoreFound returns the hooks that are not as the daemon left them.
func StoreFound(hooks []backend.Hook) (found []Found) {
	for i := range hooks {
		h := &hooks[i]
		f := Found{Interface: h.Interface, Point: h.Point, Program: h.Found.Name, ID: h.Found.ID, Want: h.Want.ID}
		if h.Verdict == backend.Bypassed {
			f.Bypassed = Shorten(h.Cause)
		}
		if (f.ID != f.Want || f.Bypassed != "") && len(found) < maxFound {
			found = append(found, f)
		}
	}
	return found
}
