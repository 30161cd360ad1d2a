package cluster

func (c *Cluster) raiseEvent(pod *Pod) {
	if !pod.changed {
		pod.changed = true
		c.changed = append(c.changed, pod)
	}
}

// Relist raises an event for every API object, as the start of a watch does.
func (c *Cluster) Relist() {
	for _, pod := range c.present {
		if !pod.Deleted {
			c.raiseEvent(pod)
		}
	}
}

// DrainWatch calls send once for each pod that has changed since the last time, in
// the order of their first changes. The event is a deletion if the pod is Deleted,
// and otherwise an update to its Object.
//
// An informer knows pods by name. So if a pod that it has cached was replaced, it
// tells of one update, to the successor, and of no deletion.
func (c *Cluster) DrainWatch(cached func(*Pod) bool, send func(*Pod)) {
	for _, pod := range c.changed {
		pod.changed = false
		replaced := pod.Deleted && !c.byName[pod.Name].Deleted
		if !replaced || !cached(pod) {
			send(pod)
		}
	}
	c.changed = c.changed[:0]
}
