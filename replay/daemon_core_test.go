package replay

import (
	"errors"
	"testing"
	"time"

	"github.com/podenroll/podenroll/fsm"
)

func TestTheCoreChecksItselfAfterEveryInput(t *testing.T) {
	update := func(uid string) message { return message{kind: messageUpdate, object: fsm.Pod{UID: uid}} }
	const inputs = 6
	for faulty := 1; faulty <= inputs; faulty++ {
		started, err := newCoreDaemon(fsm.CoreConfig{}, epoch, true)
		if err != nil {
			t.Fatal(err)
		}
		d := started.(*coreDaemon)
		if d.selfCheck == nil {
			t.Fatal("there is no self-check")
		}
		// The fault shows after one input, and the next would hide it.
		broken, checks := errors.New("broken"), 0
		d.selfCheck = func() error {
			checks++
			if checks == faulty {
				return broken
			}
			return nil
		}
		d.send([]message{update("a"), update("b"), {kind: messageSynced}})
		list, _ := d.next()
		d.done(fsm.Result{ID: list.ID})
		d.advance(epoch.Add(time.Second))
		if _, err := d.drain(); !errors.Is(err, broken) {
			t.Errorf("a fault after input %d gives %v", faulty, err)
		}
	}
}
