// Package wire is what the probes, the witness and the tests tell each other.
package wire

import "fmt"

// The ports. The forbidden ones are those of examples/authz/bpf/authz.c.
const (
	ForbiddenOut = 25
	PermittedOut = 2500
	ForbiddenIn  = 23
	PermittedIn  = 2300

	// GuestPort is where the guest program serves the tests.
	GuestPort = 7000
)

// Report is the content of each packet that a probe sends.
type Report struct {
	// Name is the probe's argument. It has no spaces.
	Name string
	// Run tells the processes of one name apart.
	Run uint64
	// Round counts from 1.
	Round int
	// ForbiddenIn and PermittedIn are what the process has received so far.
	ForbiddenIn, PermittedIn int
}

// Encode returns the packet's bytes.
func (r Report) Encode() []byte {
	return fmt.Appendln(nil, r.Name, r.Run, r.Round, r.ForbiddenIn, r.PermittedIn)
}

// Decode undoes Encode.
func Decode(packet []byte) (Report, error) {
	var r Report
	_, err := fmt.Sscanln(string(packet), &r.Name, &r.Run, &r.Round, &r.ForbiddenIn, &r.PermittedIn)
	return r, err
}

// Packets counts packets that have arrived. Out is from the pod, and In to it.
type Packets struct {
	ForbiddenOut, ForbiddenIn int
	PermittedOut, PermittedIn int
}

// Tally is what the witness knows of one process of a probe.
type Tally struct {
	Name, IP string
	// FirstArrived tells that the permitted packet of round 1 has arrived. If the
	// network lost that one, it may have lost the first forbidden packet too.
	FirstArrived bool
	Packets
}
