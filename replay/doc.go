// Package replay plays scenarios: short YAML files that tell what happens on a
// node and what must then be true. docs/reference/scenarios.md describes the format.
//
// [Play] drives the production state machine on virtual time, over any
// [backend.World]: the simulated kernel by default, the real one, or your own.
// After every call it checks the library's guarantees against the world itself,
// so a scenario finds faults that none of its expectations mention.
//
//	scenario, err := replay.Load("scenarios/silent-drift.yaml")
//	report, err := replay.Play(ctx, scenario, replay.Options{})
//	if report.Failure != nil { ... }
//
// Package replaytest plays a folder as Go subtests. [Explore] plays a scenario again with a
// crash or a failure at every call. [FromRecording] turns what a daemon's flight
// recorder kept into a scenario.
package replay
