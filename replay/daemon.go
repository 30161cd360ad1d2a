package replay

import (
	"time"

	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/replay/internal/cluster"
	"github.com/podenroll/podenroll/replay/internal/oracle"
)

// daemon is the state machine under test: its core, or the concurrent shell.
// Each method returns when the machine has nothing more to do by itself.
type daemon interface {
	oracle.Daemon
	// send delivers events that are about different pods, in any order.
	send(messages []message)
	// next asks a core for a call; begun returns those that a shell has begun.
	next() (fsm.Call, bool)
	begun() []fsm.Call
	done(result fsm.Result)
	deadline() time.Time
	advance(now time.Time)
	drain() (fsm.Output, error)
	recording() fsm.Recording
	// openSessions counts those that a shell has opened on its stand-in for the dataplane.
	openSessions() int
	stop() error
}

type messageKind uint8

const (
	messageUpdate messageKind = iota
	messageDelete
	messageEnroll
	messageRetry
	messageHint
	messageLost
	messageSynced
	messageUninstall
)

// message is one of the host's calls of the machine.
type message struct {
	kind   messageKind
	pod    *cluster.Pod
	object fsm.Pod
	// sandbox is the one that the object's IPs and path name, if it has any.
	sandbox *cluster.Sandbox
	// part is the one that is declared lost. Without a pod, that is so for all.
	part string
}
