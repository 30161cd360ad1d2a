// Package metrics shows operators whether every pod on a node is enforced and,
// if not, why. It has a Prometheus collector and HTTP handlers, for the
// registry and the servers that a daemon already has:
//
//	registry.MustRegister(metrics.NewCollector(machine))
//	public.Handle("GET /readyz", metrics.ReadyHandler(machine))
//	public.Handle("GET /readyz/strict", metrics.StrictHandler(machine))
//	loopback.Handle("GET /status", metrics.StatusHandler(machine))
//
// The collector and the readiness handlers name no pod. The status has pods'
// names, addresses and errors, so serve it on loopback or behind authentication.
//
// Package ops mounts all of them, and the flight recorder, with one call.
//
// Everything is read from the machine at the time of the request: the package
// has no goroutine and no state. docs/reference/operations.md lists the metrics.
package metrics
