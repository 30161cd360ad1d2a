// Package bench holds the benchmarks behind docs/performance.md. Each measures
// its contenders in one run, and reports their ratio. Run them with make bench.
package bench
