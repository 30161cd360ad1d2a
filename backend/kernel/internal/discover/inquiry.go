package discover

import (
	"context"
	"slices"
	"sync"
)

// inquiry goes with one call of a resolver, and collects what the sources that it
// reaches have to say. A resolver may call several at once.
type inquiry struct {
	// cookie is that of the Query.
	cookie uint64

	mu         sync.Mutex
	sources    []Source
	candidates []Candidate
}

type inquiryKey struct{}

// inquire calls a resolver. It returns the proposals with their proofs, and the
// sources that had a part in them.
func inquire(ctx context.Context, r Resolver, query Query, fresh bool) ([]Candidate, []Source, error) {
	in := &inquiry{cookie: query.Cookie}
	paths, err := r.Candidates(context.WithValue(ctx, inquiryKey{}, in), query.Pod, fresh)

	in.mu.Lock()
	defer in.mu.Unlock()
	var candidates []Candidate
	for _, path := range paths {
		candidates = append(candidates, in.candidateAt(path))
	}
	return candidates, slices.Clone(in.sources), err
}

// candidateAt returns the first candidate that was noted for path. Any other path
// is the resolver's own.
func (in *inquiry) candidateAt(path string) Candidate {
	for _, noted := range in.candidates {
		if noted.Path == path {
			return noted
		}
	}
	return Candidate{Path: path, Proof: ByResolver}
}

// wantedCookie returns the cookie that the caller of a source looks for, or zero.
func wantedCookie(ctx context.Context) uint64 {
	if in, ok := ctx.Value(inquiryKey{}).(*inquiry); ok {
		return in.cookie
	}
	return 0
}

// answer is how a source returns its candidates: it notes them in the inquiry, if
// there is one, and leaves only their paths.
func answer(ctx context.Context, from Source, candidates []Candidate) []string {
	if in, ok := ctx.Value(inquiryKey{}).(*inquiry); ok {
		in.note(from, candidates)
	}
	var paths []string
	for _, candidate := range candidates {
		paths = append(paths, candidate.Path)
	}
	return paths
}

func (in *inquiry) note(from Source, candidates []Candidate) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if !slices.Contains(in.sources, from) {
		in.sources = append(in.sources, from)
	}
	in.candidates = append(in.candidates, candidates...)
}

// withProof makes a candidate of each path.
func withProof(proof Proof, paths []string) []Candidate {
	var candidates []Candidate
	for _, path := range paths {
		candidates = append(candidates, Candidate{Path: path, Proof: proof})
	}
	return candidates
}
