// Package cni holds each pod of a node until the daemon has enforced it, by a chained
// CNI plugin.
//
// [Run] is the daemon's whole part. It installs the plugin, the program podenroll-cni,
// into the container runtime's chain, keeps it there, and answers its questions with a
// [gate.Keeper]. The plugin stays when the daemon stops, and holds new pods until the
// next one runs. [Uninstall] removes it, and [Inspect] tells whether it is in place.
//
// docs/reference/gate-cni.md is the manual.
package cni
