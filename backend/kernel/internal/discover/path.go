package discover

import (
	"context"

	"github.com/podenroll/podenroll/backend"
)

// Path is the source that proposes the pod's NetnsPath.
type Path struct{}

// Proof implements [Source].
func (Path) Proof() Proof { return ByPath }

// Candidates implements [Resolver].
func (p Path) Candidates(ctx context.Context, pod backend.Pod, _ bool) ([]string, error) {
	var candidates []Candidate
	if pod.NetnsPath != "" {
		candidates = []Candidate{{Path: pod.NetnsPath, Proof: ByPath}}
	}
	return answer(ctx, p, candidates), nil
}
