package discover

import (
	"context"
	"slices"
	"sync"

	"github.com/podenroll/podenroll/backend"
)

// Resolvers are the daemon's resolvers, in the order in which they are asked. Its
// methods may be called concurrently.
type Resolvers struct{ members []*member }

// member is one resolver, and what is known of the sources behind it.
type member struct {
	resolver Resolver

	mu      sync.Mutex
	sources []Source
	// known tells that the resolver is a source, or has answered without an error.
	known bool
}

// NewResolvers calls none of the resolvers.
func NewResolvers[R Resolver](list []R) *Resolvers {
	var r Resolvers
	for _, resolver := range list {
		m := &member{resolver: resolver}
		if source, ok := m.resolver.(Source); ok {
			m.sources = []Source{source}
			m.known = true
		}
		r.members = append(r.members, m)
	}
	return &r
}

func (m *member) ask(ctx context.Context, query Query, fresh bool) ([]Candidate, error) {
	candidates, reached, err := inquire(ctx, m.resolver, query, fresh)
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(reached) > 0 {
		// Not added to the earlier ones: a resolver may make a new source for each call.
		m.sources = mergeSources(reached, m.sources)
	}
	if err == nil {
		m.known = true
	}
	return candidates, err
}

// mergeSources returns the sources just reached, and the earlier ones of other
// kinds, which a resolver may call only at times.
func mergeSources(reached, earlier []Source) []Source {
	merged := slices.Clone(reached)
	for _, source := range earlier {
		if !hasProof(reached, source.Proof()) {
			merged = append(merged, source)
		}
	}
	return merged
}

func hasProof(sources []Source, proof Proof) bool {
	return slices.ContainsFunc(sources, func(s Source) bool { return s.Proof() == proof })
}

func (m *member) snapshot() (sources []Source, known bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.sources, m.known
}

// GivenPath returns the pod's own NetnsPath as a candidate, if a resolver proposes
// it through [Path]. It asks those that are known to do so and, failing that,
// those that have yet to show what is behind them.
func (r *Resolvers) GivenPath(ctx context.Context, pod backend.Pod) (Candidate, bool) {
	if pod.NetnsPath == "" {
		return Candidate{}, false
	}
	var likely, unknown []*member
	for _, m := range r.members {
		sources, known := m.snapshot()
		if hasProof(sources, ByPath) {
			likely = append(likely, m)
		} else if !known {
			unknown = append(unknown, m)
		}
	}
	for _, m := range append(likely, unknown...) {
		// The search asks again, and gives out the error.
		candidates, _ := m.ask(ctx, Query{Pod: pod}, false)
		for _, candidate := range candidates {
			if candidate.Proof == ByPath {
				return candidate, true
			}
		}
	}
	return Candidate{}, false
}

// Survey asks each resolver that has yet to show what is behind it about a pod
// that does not exist. It is for a caller that looks for no pod.
func (r *Resolvers) Survey(ctx context.Context) {
	nobody := Query{Pod: backend.Pod{UID: "00000000-0000-0000-0000-000000000000"}}
	for _, m := range r.members {
		if _, known := m.snapshot(); !known {
			_, _ = m.ask(ctx, nobody, false)
		}
	}
}

// ProcessViews returns those that the resolvers are, or have called.
func (r *Resolvers) ProcessViews() []ProcessView { return capable[ProcessView](r) }

// Diagnosers returns those that the resolvers are, or have called.
func (r *Resolvers) Diagnosers() []Diagnoser { return capable[Diagnoser](r) }

// capable returns the known sources that have the capability C.
func capable[C any](r *Resolvers) []C {
	var found []C
	for _, m := range r.members {
		sources, _ := m.snapshot()
		for _, source := range sources {
			if capability, ok := source.(C); ok {
				found = append(found, capability)
			}
		}
	}
	return found
}
