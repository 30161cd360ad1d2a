// Package discover finds the files that may refer to a pod's network namespace,
// and says what ties each to the pod. It never decides that one is the pod's.
//
// It has three sources: [Path], Proc and Dirs. A daemon may wrap any of them in a
// resolver of its own, which passes on nothing but paths. So the proofs travel
// beside the call, in its context:
//  1. [Resolvers] puts an inquiry into the context, and calls the daemon's resolver.
//  2. That calls a source, which notes itself and its candidates in the inquiry.
//  3. Resolvers gives each path that comes back the proof that was noted for it.
//
// A source that is not wrapped is asked in the same way.
package discover
