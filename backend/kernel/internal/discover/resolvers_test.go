package discover

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/podenroll/podenroll/backend"
)

// resolverFunc is a resolver of the daemon's own.
type resolverFunc func(ctx context.Context, pod backend.Pod, fresh bool) ([]string, error)

func (f resolverFunc) Candidates(ctx context.Context, pod backend.Pod, fresh bool) ([]string, error) {
	return f(ctx, pod, fresh)
}

// counted wraps a resolver, and counts its calls.
func counted(inner Resolver, calls *int) Resolver {
	return resolverFunc(func(ctx context.Context, pod backend.Pod, fresh bool) ([]string, error) {
		*calls++
		return inner.Candidates(ctx, pod, fresh)
	})
}

func proposing(err error, paths ...string) Resolver {
	return resolverFunc(func(context.Context, backend.Pod, bool) ([]string, error) { return paths, err })
}

// fakeSource is a Diagnoser that proposes one path.
type fakeSource struct {
	path  string
	proof Proof
}

func (s fakeSource) Proof() Proof                       { return s.proof }
func (s fakeSource) Diagnose(context.Context) Diagnosis { return Diagnosis{} }

func (s fakeSource) Candidates(ctx context.Context, _ backend.Pod, _ bool) ([]string, error) {
	return answer(ctx, s, withProof(s.proof, []string{s.path})), nil
}

func TestEachPathKeepsItsProofThroughAWrapper(t *testing.T) {
	mixing := resolverFunc(func(ctx context.Context, pod backend.Pod, fresh bool) ([]string, error) {
		byIP, _ := fakeSource{"/ip", ByIP}.Candidates(ctx, pod, fresh)
		byProcess, _ := fakeSource{"/process", ByProcess}.Candidates(ctx, pod, fresh)
		for range 2 {
			_, _ = fakeSource{"/withheld", ByPath}.Candidates(ctx, pod, fresh)
		}
		return slices.Concat(byProcess, []string{"/own"}, byIP), nil
	})
	candidates, sources, err := inquire(t.Context(), mixing, Query{}, true)
	want := []Candidate{{Path: "/process", Proof: ByProcess}, {Path: "/own", Proof: ByResolver}, {Path: "/ip", Proof: ByIP}}
	same := func(a, b Candidate) bool { return a.Path == b.Path && a.Proof == b.Proof }
	if err != nil || !slices.EqualFunc(candidates, want, same) || len(sources) != 3 {
		t.Errorf("got %+v from %d sources and %v, want %+v from 3", candidates, len(sources), err, want)
	}
}

func TestSourceWorksOutsideAnInquiry(t *testing.T) {
	if got, err := (Path{}).Candidates(t.Context(), backend.Pod{NetnsPath: "/given"}, true); err != nil || !slices.Equal(got, []string{"/given"}) {
		t.Errorf("got %q and %v", got, err)
	}
	if got, err := (Path{}).Candidates(t.Context(), backend.Pod{}, true); err != nil || got != nil {
		t.Errorf("got %q and %v", got, err)
	}
}

func TestGivenPath(t *testing.T) {
	pod := backend.Pod{NetnsPath: "/given"}
	refusing := resolverFunc(func(ctx context.Context, pod backend.Pod, fresh bool) ([]string, error) {
		_, err := Path{}.Candidates(ctx, pod, fresh)
		return nil, err
	})
	var calls int
	for name, c := range map[string]struct {
		resolvers []Resolver
		want      bool
		// wantCalls is for three pods.
		wantCalls int
	}{
		"plain, and nobody else is asked": {[]Resolver{counted(proposing(nil), &calls), Path{}}, true, 0},
		"wrapped":                         {[]Resolver{proposing(nil), counted(Path{}, &calls)}, true, 3},
		"a wrapper may refuse it":         {[]Resolver{refusing}, false, 0},
		"another is asked once":           {[]Resolver{counted(proposing(nil, "/given"), &calls)}, false, 1},
		"or until it answers":             {[]Resolver{counted(proposing(errors.New("down")), &calls)}, false, 3},
	} {
		calls = 0
		resolvers := NewResolvers(c.resolvers)
		if _, ok := resolvers.GivenPath(t.Context(), backend.Pod{}); ok {
			t.Errorf("%s: a pod without a path has one", name)
		}
		for range 3 {
			if got, ok := resolvers.GivenPath(t.Context(), pod); ok != c.want || ok && got.Path != "/given" {
				t.Errorf("%s: got %+v, %t", name, got, ok)
			}
		}
		if calls != c.wantCalls {
			t.Errorf("%s: %d calls, want %d", name, calls, c.wantCalls)
		}
	}
}

func TestSurveyFindsWrappedSources(t *testing.T) {
	var calls int
	plain, wrapped := fakeSource{path: "/plain"}, fakeSource{path: "/wrapped"}
	resolvers := NewResolvers([]Resolver{counted(wrapped, &calls), Path{}, plain})
	if got := resolvers.Diagnosers(); !slices.Equal(got, []Diagnoser{plain}) || calls != 0 {
		t.Errorf("before: got %v after %d calls", got, calls)
	}
	resolvers.Survey(t.Context())
	resolvers.Survey(t.Context())
	if got := resolvers.Diagnosers(); !slices.Equal(got, []Diagnoser{wrapped, plain}) || calls != 1 || resolvers.ProcessViews() != nil {
		t.Errorf("after: got %v after %d calls", got, calls)
	}
}

func TestSourcesOfAResolverNeitherPileUpNorGetLost(t *testing.T) {
	var next Resolver
	resolvers := NewResolvers([]Resolver{resolverFunc(func(ctx context.Context, pod backend.Pod, fresh bool) ([]string, error) {
		return next.Candidates(ctx, pod, fresh)
	})})
	process, newest := fakeSource{"/process", ByProcess}, fakeSource{"/newest", ByIP}
	for _, inner := range []Resolver{process, fakeSource{"/older", ByIP}, newest, proposing(nil)} {
		next = inner
		_, _ = resolvers.members[0].ask(t.Context(), Query{}, true)
	}
	if got := resolvers.Diagnosers(); !slices.Equal(got, []Diagnoser{newest, process}) {
		t.Errorf("got %v", got)
	}
}
