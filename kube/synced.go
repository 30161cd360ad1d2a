package kube

// Synced reports whether Run has had its first list of the node's pods. Package
// gate/cni waits for that before it gives a node its first gate.
func (e *Enroller) Synced() bool { return e.machine.Stats().Synced }
