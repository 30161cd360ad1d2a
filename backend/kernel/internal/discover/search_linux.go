package discover

import (
	"cmp"
	"context"
	"errors"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel/internal/netns"
)

// Search opens candidates until Accept takes one. It is used once, and ends with
// Finish or FinishWithoutAsking, whose caller closes the namespace.
type Search struct {
	// Home is the daemon's own namespace.
	Home *netns.Netns
	// Accept judges a candidate. Its error, if any, comes with false.
	Accept func(*netns.Netns, Candidate) (bool, error)

	found *netns.Netns
	// incomplete is the first reason why finding nothing would prove nothing.
	incomplete error
}

// Try offers a candidate ahead of those of the resolvers.
func (s *Search) Try(candidate Candidate) { s.noteIncomplete(s.try(candidate)) }

// Found reports whether a candidate has been taken.
func (s *Search) Found() bool { return s.found != nil }

func (s *Search) noteIncomplete(err error) {
	if s.incomplete == nil {
		s.incomplete = err
	}
}

// try returns an error if the candidate could be neither taken nor ruled out.
func (s *Search) try(candidate Candidate) error {
	if s.found != nil || candidate.Path == "" {
		return nil
	}
	ns, err := netns.Open(candidate.Path, s.Home)
	if err != nil {
		return unlessNoSandbox(err)
	}
	accepted, err := s.Accept(ns, candidate)
	if !accepted {
		ns.Close()
		return unlessNoSandbox(err)
	}
	s.found = ns
	return nil
}

func unlessNoSandbox(err error) error {
	if errors.Is(err, backend.ErrNoSandbox) {
		return nil
	}
	return err
}

// Finish asks each resolver in turn, first for what it remembers and then afresh.
// It returns backend.ErrNoSandbox only if every fresh search was complete.
func (s *Search) Finish(ctx context.Context, resolvers *Resolvers, query Query) (*netns.Netns, error) {
	for _, m := range resolvers.members {
		for _, fresh := range [...]bool{false, true} {
			if s.found != nil {
				return s.found, nil
			}
			if err := ctx.Err(); err != nil {
				return nil, err
			}
			err := s.tryResolver(ctx, m, query, fresh)
			if fresh { // what a resolver remembers may be out of date, and so may the error
				s.noteIncomplete(err)
			}
		}
	}
	return s.result()
}

// tryResolver returns the first error of a candidate, or else the resolver's.
func (s *Search) tryResolver(ctx context.Context, m *member, query Query, fresh bool) error {
	candidates, askErr := m.ask(ctx, query, fresh)
	var first error
	for _, candidate := range candidates {
		err := s.try(candidate)
		first = cmp.Or(first, err)
	}
	return cmp.Or(first, askErr)
}

// FinishWithoutAsking is Finish as if no resolver proposed anything.
func (s *Search) FinishWithoutAsking(ctx context.Context) (*netns.Netns, error) {
	if s.found == nil && ctx.Err() != nil {
		return nil, ctx.Err()
	}
	return s.result()
}

func (s *Search) result() (*netns.Netns, error) {
	if s.found != nil {
		return s.found, nil
	}
	return nil, cmp.Or(s.incomplete, backend.ErrNoSandbox)
}
