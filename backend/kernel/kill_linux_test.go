package kernel_test

import (
	"bufio"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cilium/ebpf"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/internal/testnet"
)

var killsFlag = flag.Int("kills", 200, "how often the daemon is killed under traffic, for each TC mechanism")

// process is a daemon in a process of its own.
type process struct {
	*rig
	cmd     *exec.Cmd
	lines   *bufio.Scanner
	log     strings.Builder
	xdp, tc ebpf.ProgramID
}

func (r *rig) spawn(wanted, unwanted []*testnet.Pod) *process {
	r.Helper()
	describe := func(pods []*testnet.Pod) (described []backend.Pod) {
		for _, p := range pods {
			described = append(described, p.Pod)
		}
		return described
	}
	d := &process{rig: r, cmd: r.child("daemon", orders{Wanted: describe(wanted), Unwanted: describe(unwanted)})}
	d.cmd.Stderr = &d.log
	_, err1 := d.cmd.StdinPipe()
	out, err2 := d.cmd.StdoutPipe()
	r.must(errors.Join(err1, err2, d.cmd.Start()))
	d.lines = bufio.NewScanner(out)
	d.await(1)
	_, err := fmt.Sscan(d.lines.Text(), &d.xdp, &d.tc)
	r.must(err)
	return d
}

func (d *process) await(lines int) {
	d.Helper()
	for range lines {
		if !d.lines.Scan() {
			d.Fatalf("the daemon ended early: %v\n%s", d.cmd.Wait(), &d.log)
		}
	}
}

func (d *process) kill() {
	d.Helper()
	d.must(d.cmd.Process.Kill())
	_ = d.cmd.Wait()
	if status := d.cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signal() != syscall.SIGKILL || strings.Contains(d.log.String(), "DATA RACE") {
		d.Fatalf("the daemon ended with %v\n%s", d.cmd.ProcessState, &d.log)
	}
}

func TestKilledDaemonLeavesNoGap(t *testing.T) {
	eachTCMode(t, func(r *rig) {
		kills := *killsFlag
		steady := []*testnet.Pod{r.pod(1), r.pod(1), r.pod(1), r.pod(1)}

		control := r.traffic(steady...)()
		if control.leaked == 0 || control.leaked != control.exchanges {
			r.Fatalf("without enrollment, every forbidden packet should arrive: %+v", control)
		}

		d := r.spawn(steady, nil)
		began := time.Now()
		d.await(len(steady))
		// The kills are spread over the time that a daemon's work takes here.
		span := time.Since(began)
		d.kill()
		stop := r.traffic(steady...)

		var passing, optedOut []*testnet.Pod
		old := []ebpf.ProgramID{d.xdp, d.tc}
		midway := 0
		for i := range kills {
			passing = append(passing, r.pod(1))
			if len(passing) > 2 {
				if i%2 == 0 {
					optedOut = append(optedOut, passing[0])
				} else {
					r.must(passing[0].Close())
				}
				passing = passing[1:]
			}
			if len(optedOut) > 2 {
				r.must(optedOut[0].Close())
				optedOut = optedOut[1:]
			}
			wanted := slices.Concat(steady, passing)
			rand.Shuffle(len(wanted), func(i, j int) { wanted[i], wanted[j] = wanted[j], wanted[i] })

			d = r.spawn(wanted, optedOut)
			time.Sleep(rand.N(2 * span)) // chooses the moment; nothing depends on its length
			d.kill()
			old = append(old, d.xdp, d.tc)
			if n := r.hooksRunning(d, wanted); n > 0 && n < 2*len(wanted) {
				midway++
			}
		}

		r.must(r.node.Settle())
		wanted := slices.Concat(steady, passing)
		d = r.spawn(wanted, optedOut)
		d.await(len(wanted) + len(optedOut))
		r.must(testnet.Eventually(func() error {
			if markers, err := os.ReadDir(r.cfg.PinPath + "/pods"); len(markers) != len(wanted) {
				return errors.Join(err, fmt.Errorf("%d markers for %d pods", len(markers), len(wanted)))
			}
			return nil
		}))
		d.kill()

		sum := stop()
		r.Logf("%d kills, %d of them midway through an upgrade; %+v", kills, midway, sum)
		if sum.leaked > 0 || sum.exchanges < uint64(kills) {
			r.Errorf("want traffic, and no forbidden packet: %+v", sum)
		}
		r.programs = &testnet.Programs{XDPID: d.xdp, TCID: d.tc}
		for _, p := range wanted {
			r.wantCurrent(p)
		}
		for _, p := range optedOut {
			r.wantBare(p)
		}
		if entries := r.mapEntries(); entries != len(wanted) {
			r.Errorf("%d control entries for %d pods", entries, len(wanted))
		}
		r.awaitUnloaded(old...)
	})
}

// hooksRunning counts the hooks that run one of the daemon's programs.
func (r *rig) hooksRunning(d *process, pods []*testnet.Pod) (hooks int) {
	r.Helper()
	for _, p := range pods {
		if id, _ := p.XDP(p.Veths[0]); id == d.xdp {
			hooks++
		}
		programs, _ := r.peer(p).Programs()
		if slices.ContainsFunc(programs, func(p testnet.TCProgram) bool { return p.ID == d.tc }) {
			hooks++
		}
	}
	return hooks
}
