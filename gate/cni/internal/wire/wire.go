// Package wire is what the plugin and the daemon agree on: the plugin's entry in a
// CNI configuration, and the messages on the socket.
//
// A connection carries one [Request] and one [Response], each a JSON object. The two
// sides differ in version during an upgrade. So a later version may only add fields
// that are safe to ignore, and anything else needs a new [Op].
package wire

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"time"
)

const (
	// Version is the version of the protocol that this code speaks.
	Version = 1
	// MaxSize limits a message. A pod's annotations may have 256 KiB, and JSON can
	// make six bytes of one.
	MaxSize = 2 << 20
)

// ErrMalformed means that the peer sent something, but not a message.
var ErrMalformed = errors.New("malformed message")

// Op is what a request asks for.
type Op string

// The operations of version 1.
const (
	OpStart   Op = "start"   // may this new sandbox start?
	OpRecheck Op = "recheck" // is this sandbox still enforced?
	OpRelease Op = "release" // the runtime has given this sandbox up
	OpPing    Op = "ping"    // is the daemon there?
)

// Request goes from the plugin to the daemon.
type Request struct {
	Version int `json:"version"`
	Op      Op  `json:"op"`
	// TimeoutMillis is how long the daemon may take.
	TimeoutMillis int64 `json:"timeoutMillis,omitempty"`

	// Network is the name of the CNI network.
	Network string `json:"network,omitempty"`
	// DropIn tells that the runtime found the plugin in a drop-in file.
	DropIn bool `json:"dropIn,omitempty"`

	PodUID      string            `json:"podUID,omitempty"`
	Namespace   string            `json:"namespace,omitempty"`
	Name        string            `json:"name,omitempty"`
	SandboxID   string            `json:"sandboxID,omitempty"`
	NetnsPath   string            `json:"netnsPath,omitempty"`
	IPs         []netip.Addr      `json:"ips,omitempty"`
	Annotations map[string]string `json:"annotations,omitzero"`
}

// Response goes from the daemon to the plugin. Only OK lets a pod start.
type Response struct {
	Version int    `json:"version"`
	OK      bool   `json:"ok"`
	Error   string `json:"error,omitempty"`
	// LoadsDropIns answers a ping: has the runtime called that network's drop-in?
	LoadsDropIns bool `json:"loadsDropIns,omitempty"`
	// Problem answers a ping: why does the daemon not have the plugin in place?
	Problem string `json:"problem,omitempty"`
	// LastCall answers a ping: when did the last OpStart come?
	LastCall time.Time `json:"lastCall,omitzero"`
}

type message interface {
	Request | Response
	version() int
}

func (r Request) version() int  { return r.Version }
func (r Response) version() int { return r.Version }

// Write sends a message.
func Write[M message](w io.Writer, m M) error {
	data, err := json.Marshal(m)
	if err != nil {
		return err
	}
	if len(data) >= MaxSize {
		return errTooLarge
	}
	_, err = w.Write(append(data, '\n'))
	return err
}

var errTooLarge = fmt.Errorf("%w: it has over %d bytes", ErrMalformed, MaxSize)

// Read receives a message. An error that is not [ErrMalformed] is the connection's.
func Read[M message](r io.Reader) (M, error) {
	var m M
	var raw json.RawMessage
	var syntax *json.SyntaxError
	limited := &io.LimitedReader{R: r, N: MaxSize}
	switch err := json.NewDecoder(limited).Decode(&raw); {
	case errors.As(err, &syntax):
		return m, fmt.Errorf("%w: %w", ErrMalformed, err)
	case err != nil && limited.N == 0:
		return m, errTooLarge
	case err != nil:
		return m, err
	}
	if err := json.Unmarshal(raw, &m); err != nil {
		return m, fmt.Errorf("%w: %w", ErrMalformed, err)
	}
	if m.version() < 1 {
		return m, fmt.Errorf("%w: it has no version", ErrMalformed)
	}
	return m, nil
}
