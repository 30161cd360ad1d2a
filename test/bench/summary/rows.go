package main

import "math"

// row is one requirement. Where it has several figures, the worst counts.
type row struct {
	name     string
	figure   func(figures) float64
	unit     string
	required float64
	atLeast  bool
}

const times = " times"

// The large ring's memory counts only beside many pods: it holds 50,000 inputs however few they are.
var recorderFigures = []string{
	"Recorder/pods=250 x-cpu-small-ring", "Recorder/pods=250 x-cpu-large-ring", "Recorder/pods=250 x-memory-small-ring",
	"Recorder/pods=10000 x-cpu-small-ring", "Recorder/pods=10000 x-cpu-large-ring",
	"Recorder/pods=10000 x-memory-small-ring", "Recorder/pods=10000 x-memory-large-ring",
}

var rows = []row{
	{"250 pods after a reboot, faster than the baseline", metric("Window/pods=250 reboot-x-faster-than-baseline"), times, 25, true},
	{"250 pods after a reboot, against the floor", metric("Window/pods=250 reboot-x-floor"), times, 1.3, false},
	{"The plugin's ADD against ptp's, median", metric("GateADD x-ptp-median"), times, 1.0 / 3, false},
	{"The plugin's ADD against ptp's, p99 of 50 at once", metric("GateADD x-ptp-p99"), times, 1, false},
	{"Slowest repair of drift", metric("Drift worst-s"), " s", 1, false},
	{"Idle with 250 pods", metric("Idle %-of-a-core"), "% of a core", 0.5, false},
	{"CPU for a deleted pod, 1,000 pods against 110", metric("Deletion x-cpu"), times, 1.5, false},
	{"Recorder on against off", highest(recorderFigures...), times, 1.3, false},
	{"A lifecycle against a workqueue's item", metric("Lifecycle x-workqueue"), times, 15, false},
	{"Live memory a pod", metric("Lifecycle live-B/pod"), " B", 1536, false},
	{"Replay of ten times the pods, or the churn", highest("ReplayScaling/pods x-time", "ReplayScaling/churn x-time"), times, 12, false},
	{"Random histories' calls a second, against v0.1.0's", callsAgainstTheRelease, times, 1.5, true},
}

func metric(key string) func(figures) float64 { return highest(key) }

func highest(keys ...string) func(figures) float64 {
	return func(f figures) float64 {
		worst := math.Inf(-1)
		for _, key := range keys {
			worst = max(worst, f.get(key))
		}
		return worst
	}
}

func callsAgainstTheRelease(f figures) float64 {
	rate := func(benchmark string) float64 {
		return f.get(benchmark+" histories/s") * f.get(benchmark+" calls/history")
	}
	return rate("Histories") / rate("ReleasedHistories")
}
