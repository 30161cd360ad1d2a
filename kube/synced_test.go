package kube

import "testing"

func TestSyncedFollowsTheFirstList(t *testing.T) {
	inCluster(t, func(c *cluster) {
		c.build("v1")
		before := c.enroller.Synced()
		c.start("v1")
		if before || !c.enroller.Synced() {
			c.Errorf("Synced is %v before Run, and %v in it", before, c.enroller.Synced())
		}
	})
}
