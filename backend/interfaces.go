package backend

import (
	"context"
	"fmt"
	"slices"
	"strings"
)

// EachInterface calls fn with the index of each name, going on after a failure,
// and returns the errors, each behind its interface's name, as [Join] does.
//
// A Backend's Attach and Detach should go through the eligible interfaces of
// the running sandbox with it, whether or not an interface needs work. A
// scenario can then make single interfaces fail: see [WithInterceptor].
func EachInterface(ctx context.Context, names []string, fn func(i int) error) error {
	intercept, _ := ctx.Value(interceptorKey{}).(Interceptor)
	var errs []error
	for i, name := range names {
		var err error
		if intercept == nil {
			err = fn(i)
		} else {
			err = intercept(name, func() error { return fn(i) })
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", name, err))
		}
	}
	return Join(errs...)
}

// Interceptor stands between [EachInterface] and the work on one interface,
// which it may do or skip.
type Interceptor func(name string, work func() error) error

type interceptorKey struct{}

// WithInterceptor returns a context under which [EachInterface] goes through
// intercept. It is for tests.
func WithInterceptor(ctx context.Context, intercept Interceptor) context.Context {
	return context.WithValue(ctx, interceptorKey{}, intercept)
}

// Join is like errors.Join, but its text is one line and does not depend on
// the order of errs. Errors that were joined before, by either function, are
// taken apart and sorted too.
func Join(errs ...error) error {
	all := flatten(nil, errs)
	switch len(all) {
	case 0:
		return nil
	case 1:
		return all[0]
	}
	slices.SortStableFunc(all, func(a, b error) int { return strings.Compare(a.Error(), b.Error()) })
	return &joined{all}
}

func flatten(all, errs []error) []error {
	for _, err := range errs {
		switch e := err.(type) { //nolint:errorlint // a wrapped join has text of its own, and stays whole
		case nil:
		case *joined:
			all = append(all, e.errs...)
		case interface{ Unwrap() []error }:
			if err.Error() == joinText(e.Unwrap(), "\n") {
				all = flatten(all, e.Unwrap())
			} else {
				all = append(all, err)
			}
		default:
			all = append(all, err)
		}
	}
	return all
}

type joined struct{ errs []error }

func (j *joined) Error() string   { return joinText(j.errs, "; ") }
func (j *joined) Unwrap() []error { return j.errs }

func joinText(errs []error, separator string) string {
	texts := make([]string, 0, len(errs))
	for _, err := range errs {
		if err != nil {
			texts = append(texts, err.Error())
		}
	}
	return strings.Join(texts, separator)
}
