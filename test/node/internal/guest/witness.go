package main

import (
	"log"
	"maps"
	"net"
	"net/netip"
	"sync"

	"github.com/podenroll/podenroll/test/node/internal/wire"
)

// witness counts the probes' packets. It answers each permitted one with a forbidden
// and a permitted packet, so a pod is sent both as soon as it listens.
type witness struct {
	mu      sync.Mutex
	tallies map[uint64]wire.Tally // by run
}

func startWitness() (*witness, error) {
	w := &witness{tallies: map[uint64]wire.Tally{}}
	for _, port := range []int{wire.ForbiddenOut, wire.PermittedOut} {
		conn, err := net.ListenUDP("udp4", &net.UDPAddr{Port: port})
		if err != nil {
			return nil, err
		}
		go func() { log.Fatal(w.listen(conn, port)) }()
	}
	return w, nil
}

func (w *witness) listen(conn *net.UDPConn, port int) error {
	packet := make([]byte, 512)
	for {
		size, from, err := conn.ReadFromUDPAddrPort(packet)
		if err != nil {
			return err
		}
		report, err := wire.Decode(packet[:size])
		if err != nil {
			return err
		}
		w.count(report, from.Addr(), port)
		if port == wire.PermittedOut {
			answer(conn, from.Addr())
		}
	}
}

func (w *witness) count(report wire.Report, from netip.Addr, port int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	tally := w.tallies[report.Run]
	tally.Name, tally.IP = report.Name, from.String()
	if port == wire.ForbiddenOut {
		tally.ForbiddenOut++
	} else {
		tally.PermittedOut++
		tally.FirstArrived = tally.FirstArrived || report.Round == 1
	}
	tally.ForbiddenIn = max(tally.ForbiddenIn, report.ForbiddenIn)
	tally.PermittedIn = max(tally.PermittedIn, report.PermittedIn)
	w.tallies[report.Run] = tally
}

// answer sends the forbidden packet first: when the permitted one arrives, the other has
// arrived or been dropped.
func answer(conn *net.UDPConn, pod netip.Addr) {
	for _, port := range []uint16{wire.ForbiddenIn, wire.PermittedIn} {
		if _, err := conn.WriteToUDPAddrPort([]byte{0}, netip.AddrPortFrom(pod, port)); err != nil {
			log.Print(err)
			return
		}
	}
}

func (w *witness) snapshot() map[uint64]wire.Tally {
	w.mu.Lock()
	defer w.mu.Unlock()
	return maps.Clone(w.tallies)
}
