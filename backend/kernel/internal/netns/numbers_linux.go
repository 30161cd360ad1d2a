package netns

import (
	"sync"

	"github.com/podenroll/podenroll/backend/kernel/internal/rtnl"
)

// Numbers knows namespaces by the numbers that the host's has for them. A namespace keeps its
// number for as long as it lives, and the number does not keep it alive. So a number that is
// free, or has gone to another, proves without any search that its namespace has ended.
// Its methods may be called concurrently.
type Numbers struct {
	Host *Netns
	// ReadOnly leaves a namespace without a number, if it has none.
	ReadOnly bool

	mu sync.Mutex
	// holders has the cookie that was last seen with each number. The kernel gives out the
	// lowest free one, so this does not grow beyond the most namespaces at one time.
	holders map[rtnl.NetnsID]uint64
}

// Number is that of one namespace. The zero value stands for one that is not known.
type Number struct {
	id     rtnl.NetnsID
	cookie uint64
}

// ID returns the number as netlink has it.
func (n Number) ID() (id rtnl.NetnsID, known bool) { return n.id, n.cookie != 0 }

// Of returns the number of an open namespace, or zero if that cannot be had.
func (n *Numbers) Of(ns *Netns) Number {
	id, err := n.Host.IDOf(ns)
	if err == nil && id == rtnl.NoNetnsID && !n.ReadOnly && n.Host.Route.AssignNetnsID(ns.fd) == nil {
		id, err = n.Host.IDOf(ns)
	}
	if err != nil || id == rtnl.NoNetnsID {
		return Number{}
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.holders == nil {
		n.holders = map[rtnl.NetnsID]uint64{}
	}
	n.holders[id] = ns.Cookie
	return Number{id, ns.Cookie}
}

// Ended reports whether the namespace has ended for certain. False proves nothing.
func (n *Numbers) Ended(number Number) bool {
	id, known := number.ID()
	if !known {
		return false
	}
	n.mu.Lock()
	holder := n.holders[id]
	n.mu.Unlock()
	return holder != number.cookie || n.Host.Route.NetnsIDIsFree(id)
}
