// Probe is the program of every container under test.
//
//	probe WITNESS_IP NAME [DURATION]
//
// In each round it sends a forbidden and a permitted packet, and waits for the witness's
// answer. It runs for the duration, or until it is killed.
package main

import (
	"fmt"
	"log"
	"math"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"sync/atomic"
	"time"

	"github.com/podenroll/podenroll/test/node/internal/wire"
)

const (
	// An answer is reported in the round after it, however short the duration is.
	fewestRounds = 3
	// A probe slows down after its start, to leave the emulated CPU to the node.
	fastRounds  = 50
	fastPause   = 10 * time.Millisecond
	slowPause   = 100 * time.Millisecond
	answerLimit = time.Second
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}

func run(args []string) error {
	if len(args) < 2 {
		return fmt.Errorf("want WITNESS_IP NAME [DURATION], not %q", args)
	}
	witness, err := netip.ParseAddr(args[0])
	if err != nil {
		return err
	}
	duration := time.Duration(math.MaxInt64)
	if len(args) > 2 {
		if duration, err = time.ParseDuration(args[2]); err != nil {
			return err
		}
	}
	return probe(witness, args[1], duration)
}

func probe(witness netip.Addr, name string, duration time.Duration) error {
	forbidden, err := net.ListenUDP("udp4", &net.UDPAddr{Port: wire.ForbiddenIn})
	if err != nil {
		return err
	}
	permitted, err := net.ListenUDP("udp4", &net.UDPAddr{Port: wire.PermittedIn})
	if err != nil {
		return err
	}
	var forbiddenIn atomic.Int64
	go func() {
		for receive(forbidden) == nil {
			forbiddenIn.Add(1)
		}
	}()

	report := wire.Report{Name: name, Run: rand.Uint64()}
	began := time.Now()
	for report.Round < fewestRounds || time.Since(began) < duration {
		report.Round++
		report.ForbiddenIn = int(forbiddenIn.Load())
		for _, port := range []uint16{wire.ForbiddenOut, wire.PermittedOut} {
			if _, err := permitted.WriteToUDPAddrPort(report.Encode(), netip.AddrPortFrom(witness, port)); err != nil {
				return err
			}
		}
		if err := permitted.SetReadDeadline(time.Now().Add(answerLimit)); err != nil {
			return err
		}
		if receive(permitted) == nil {
			report.PermittedIn++
		}
		time.Sleep(pauseAfter(report.Round))
	}
	return nil
}

func receive(conn *net.UDPConn) error {
	_, err := conn.Read(make([]byte, 1))
	return err
}

func pauseAfter(round int) time.Duration {
	if round < fastRounds {
		return fastPause
	}
	return slowPause
}
