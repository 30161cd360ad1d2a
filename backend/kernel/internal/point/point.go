// Package point names the places on a pod's interface where a program can go.
package point

import "github.com/podenroll/podenroll/backend"

// Point is one such place.
type Point uint8

// The peer points are on the interface's other end, in the host's namespace.
const (
	XDP Point = iota
	PeerIngress
	PeerEgress
	PodIngress
	PodEgress
	// Cgroup stands for the pod's cgroup. It is on no interface, and so is not in All.
	Cgroup
)

// noPart is the Part of Cgroup, which only named parts use.
const noPart backend.Part = 255

// All has every point, in the order in which they are attached.
var All = [...]Point{XDP, PeerIngress, PeerEgress, PodIngress, PodEgress}

// Count is the length of an array that is indexed by Point.
const Count = len(All)

var table = [...]struct {
	name         string
	part         backend.Part
	peer, egress bool
}{
	XDP:         {name: "xdp", part: backend.XDP},
	PeerIngress: {name: "peer-tc-ingress", part: backend.TC, peer: true},
	PeerEgress:  {name: "peer-tc-egress", part: backend.TC, peer: true, egress: true},
	PodIngress:  {name: "tc-ingress", part: backend.TC},
	PodEgress:   {name: "tc-egress", part: backend.TC, egress: true},
	Cgroup:      {name: "cgroup", part: noPart},
}

// String returns the point's name, which is part of the pin layout.
func (p Point) String() string { return table[p].name }

// Part returns the part that the point belongs to.
func (p Point) Part() backend.Part { return table[p].part }

// OnPeer reports whether the point is on the host-side peer.
func (p Point) OnPeer() bool { return table[p].peer }

// Inbound reports whether the point sees what the pod receives.
func (p Point) Inbound() bool { return p.OnPeer() == p.Egress() }

// Egress reports whether the point sees what its interface sends.
func (p Point) Egress() bool { return table[p].egress }
