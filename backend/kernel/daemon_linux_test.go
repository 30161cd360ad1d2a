package kernel_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/cilium/ebpf"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel"
	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/internal/testnet"
)

// roleVariable makes the test binary play another process.
const roleVariable = "PODENROLL_TEST_ROLE"

func TestMain(m *testing.M) {
	roles := map[string]func(orders) error{"daemon": runDaemon, "once": runOnce}
	role, ok := roles[os.Getenv(roleVariable)]
	if !ok {
		testnet.Main(m)
	}
	testnet.SpareTheMachine()
	var o orders
	err := json.Unmarshal([]byte(os.Args[1]), &o)
	if err == nil {
		err = role(o)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// orders tell a child process what to do.
type orders struct {
	PinPath, ControlPin string
	TCMode              kernel.TCMode
	Wanted, Unwanted    []backend.Pod
}

func (r *rig) child(role string, o orders) *exec.Cmd {
	r.Helper()
	o.PinPath = r.cfg.PinPath
	o.ControlPin = r.node.BPFFS + "/control"
	o.TCMode = r.cfg.TCMode
	r.must(r.cfg.ControlMap.Pin(o.ControlPin))
	text, err1 := json.Marshal(o)
	self, err2 := os.Executable()
	r.must(errors.Join(err1, err2))
	cmd := exec.CommandContext(r.Context(), self, string(text))
	cmd.Env = append(os.Environ(), roleVariable+"="+role, "GORACE=atexit_sleep_ms=0")
	return cmd
}

// config loads the programs anew, as a daemon does at its start.
func (o orders) config() (kernel.Config, *testnet.Programs, error) {
	control, err := ebpf.LoadPinnedMap(o.ControlPin, nil)
	if err != nil {
		return kernel.Config{}, nil, err
	}
	programs, err := testnet.LoadPrograms()
	if err != nil {
		return kernel.Config{}, nil, err
	}
	return kernel.Config{
		PinPath: o.PinPath, TCMode: o.TCMode, XDP: programs.XDP, TC: programs.TC, ControlMap: control,
		Resolvers: []kernel.Resolver{kernel.FromPath(), kernel.FromProc("")},
	}, programs, nil
}

// announcer prints a line for each pod that the machine has found enforced or
// clean, in place of a write to an API server.
type announcer struct{}

func (announcer) Annotate(context.Context, fsm.Pod) (uint64, error) {
	_, err := fmt.Println("enforced")
	return 0, err
}

func (announcer) Unannotate(context.Context, fsm.Pod) (uint64, error) {
	_, err := fmt.Println("clean")
	return 0, err
}

// runDaemon prints its programs' IDs, and runs a Machine until its input ends.
func runDaemon(o orders) error {
	cfg, programs, err := o.config()
	if err != nil {
		return err
	}
	fmt.Println(programs.XDPID, programs.TCID)
	dataplane, err := kernel.New(cfg)
	if err != nil {
		return err
	}
	machine, err := fsm.New(fsm.Config{Backend: dataplane, Annotator: announcer{}, Logger: slog.New(slog.NewTextHandler(os.Stderr, nil))})
	if err != nil {
		return err
	}
	for _, p := range o.Wanted {
		err = errors.Join(err, machine.Update(fsm.Pod{UID: p.UID, IPs: p.IPs, NetnsPath: p.NetnsPath, Intent: fsm.Wanted}))
	}
	for _, p := range o.Unwanted {
		err = errors.Join(err, machine.Update(fsm.Pod{UID: p.UID, IPs: p.IPs, NetnsPath: p.NetnsPath, Intent: fsm.Unwanted, Annotated: true}))
	}
	machine.Synced()
	ctx, stop := context.WithTimeout(context.Background(), 2*time.Minute)
	go func() {
		_, _ = os.Stdin.Read(make([]byte, 1))
		stop()
	}()
	return errors.Join(err, machine.Run(ctx))
}

// runOnce prints what Preflight advises, enrolls one pod and removes it.
func runOnce(o orders) error {
	for _, check := range kernel.Preflight(kernel.Config{PinPath: o.PinPath, Resolvers: []kernel.Resolver{kernel.FromProc("")}}) {
		if check.Verdict != kernel.CheckOK {
			fmt.Printf("%s %s: %s\n", check.Verdict, check.Name, check.Advice)
		}
	}
	cfg, _, err := o.config()
	if err != nil {
		return err
	}
	ctx, pod := context.Background(), o.Wanted[0]
	dataplane, err := kernel.New(cfg)
	if err == nil {
		err = enroll(ctx, dataplane, pod)
	}
	if err != nil {
		return fmt.Errorf("%w (permission: %t)", err, errors.Is(err, os.ErrPermission))
	}
	return remove(ctx, dataplane, pod.UID, backend.Sandbox{})
}
