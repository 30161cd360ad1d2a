package netns

import (
	"errors"
	"os"
	"strconv"
	"strings"

	"github.com/podenroll/podenroll/backend/kernel/internal/failure"
)

// PacketSocket is an open socket of the family AF_PACKET.
type PacketSocket struct {
	// Index is the interface that it is bound to, or zero.
	Index int
	// AllProtocols tells that it takes every packet, and so gets it before any TC hook.
	AllProtocols bool
}

// PacketSockets lists those that are open in the namespace.
func (ns *Netns) PacketSockets() ([]PacketSocket, error) {
	var table []byte
	err := ns.Run(func() (err error) {
		table, err = os.ReadFile("/proc/thread-self/net/packet")
		return err
	})
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil // the kernel has none, or has not loaded their module
	}
	const protocolColumn, indexColumn, ethPAll = 3, 4, "0003"
	var sockets []PacketSocket
	for line := range strings.Lines(string(table)) {
		columns := strings.Fields(line)
		if len(columns) <= indexColumn {
			continue
		}
		if index, err := strconv.Atoi(columns[indexColumn]); err == nil { // unlike in the heading
			sockets = append(sockets, PacketSocket{Index: index, AllProtocols: columns[protocolColumn] == ethPAll})
		}
	}
	return sockets, failure.During("list packet sockets", err)
}
