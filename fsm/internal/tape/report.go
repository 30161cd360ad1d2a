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

// StoreReport returns the stored form of an inspection.
func StoreReport(r *backend.Report) *Report {
	s := &Report{Running: r.Running, Control: finding(r.Parts[backend.Control]), XDP: finding(r.Parts[backend.XDP]), TC: finding(r.Parts[backend.TC])}
	for _, other := range r.Others {
		s.Others = append(s.Others, other.Cookie)
	}
	for _, part := range r.Named {
		s.Parts = append(s.Parts, namedPart{Name: part.Name, Is: finding(part.Finding), After: part.After, Every: Offset(part.Every), Surplus: part.Surplus, Step: part.Step})
	}
	return s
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
