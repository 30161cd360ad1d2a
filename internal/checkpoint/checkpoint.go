// Package checkpoint connects the points that a step marks with the test that waits there.
package checkpoint

import "context"

type key struct{}

// WithHook returns a context under which each checkpoint calls hook, and returns its error.
func WithHook(ctx context.Context, hook func(name string) error) context.Context {
	return context.WithValue(ctx, key{}, hook)
}

// Reach calls the context's hook, if it has one.
func Reach(ctx context.Context, name string) error {
	if hook, ok := ctx.Value(key{}).(func(string) error); ok {
		return hook(name)
	}
	return nil
}
