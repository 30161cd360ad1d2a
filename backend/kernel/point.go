package kernel

import "github.com/podenroll/podenroll/backend"

// point is a place on an interface where a program can go.
type point uint8

const (
	pointXDP point = iota
	pointPeerIngress
	pointPeerEgress
	pointPodIngress
	pointPodEgress
	numPoints
)

// The names are part of the pin layout.
var points = [numPoints]struct {
	name, field  string
	part         backend.Part
	peer, egress bool
}{
	pointXDP:         {name: "xdp", field: "XDP", part: backend.XDP},
	pointPeerIngress: {name: "peer-tc-ingress", field: "TC", part: backend.TC, peer: true},
	pointPeerEgress:  {name: "peer-tc-egress", field: "TCPeerEgress", part: backend.TC, peer: true, egress: true},
	pointPodIngress:  {name: "tc-ingress", field: "TCPodIngress", part: backend.TC},
	pointPodEgress:   {name: "tc-egress", field: "TCPodEgress", part: backend.TC, egress: true},
}
