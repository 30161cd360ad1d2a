package cni

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/podenroll/podenroll/gate/cni/internal/install"
	"github.com/podenroll/podenroll/gate/cni/internal/wire"
)

const pingTimeout = 5 * time.Second

// Report is what [Inspect] found. The gate is in place if each of its errors is nil.
type Report struct {
	// ConfFile is the configuration that the runtime picks.
	ConfFile string
	// EntryFile has the plugin's entry: it is ConfFile, or a drop-in. It is empty if
	// there is no entry.
	EntryFile string
	// FailOpen is the entry's [Config.FailOpen].
	FailOpen bool
	// ChainErr is why the plugin is not known to be in the runtime's chain.
	ChainErr error

	// Binary is where the runtime looks for the plugin.
	Binary string
	// BinaryErr is why the runtime could not run it.
	BinaryErr error

	// Socket is the one that the entry names, or else [Config.Socket].
	Socket string
	// SocketErr is why no daemon answers there.
	SocketErr error
	// LastCall is when the runtime last asked that daemon about a new pod. It is zero if
	// it has not.
	LastCall time.Time
}

// Inspect tells whether the gate is in the runtime's chain. It reads ConfDir, BinDir,
// TrustBinDir and Socket, changes nothing, and may run beside the daemon.
func Inspect(ctx context.Context, config Config) Report {
	config = config.withDefaults()
	report := Report{Socket: config.Socket}
	report.Binary, report.BinaryErr = install.CheckBinary(config.dirs())

	chain, chainErr := install.ReadChain(config.dirs())
	report.ConfFile = chain.Path
	report.BinaryErr = cmp.Or(chain.BinErr, report.BinaryErr)
	if entry := cmp.Or(chain.Inline, chain.DropIn); entry != nil {
		report.Socket, report.FailOpen = cmp.Or(entry.Socket, DefaultSocket), entry.FailOpen
	}

	response, err := wire.Call(ctx, report.Socket, wire.Request{Op: wire.OpPing, Network: chain.Network}, pingTimeout)
	if err == nil && !response.OK {
		err = fmt.Errorf("the daemon says %q", response.Error)
	}
	report.SocketErr, report.LastCall = err, response.LastCall

	switch {
	case chainErr != nil:
		report.ChainErr = chainErr
	case chain.Inline != nil:
		report.EntryFile = chain.Path
	case chain.DropIn == nil:
		report.ChainErr = fmt.Errorf("the runtime picks %q, which does not have %s", chain.Path, wire.PluginType)
	case response.LoadsDropIns:
		report.EntryFile = chain.DropInPath
	default:
		report.EntryFile = chain.DropInPath
		report.ChainErr = fmt.Errorf("%s is only in %q, and no daemon has seen the runtime load drop-ins", wire.PluginType, chain.DropInPath)
	}
	// The daemon knows what one look at the files cannot show, such as a fight over them.
	if response.Problem != "" {
		report.ChainErr = fmt.Errorf("the daemon says: %s", response.Problem)
	}
	return report
}
