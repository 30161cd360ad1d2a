package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strconv"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/cobra"

	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/ops"
)

const (
	defaultMetricsAddress = ":9737"
	defaultStatusAddress  = "127.0.0.1:9738"
	// defaultRecordSize keeps a recording within the size limit of a scenario file.
	defaultRecordSize = 50_000
)

// serveOptions are the flags of the agent's two HTTP servers: one that names no
// pod, for the kubelet and Prometheus, and one that does, for operators.
type serveOptions struct {
	metricsAddress, statusAddress string
	// record is for [fsm.Config.Record].
	record int
	// recordDir and recordDirMiB are for [ops.SaveRecordings].
	recordDir    string
	recordDirMiB int

	errOut func() io.Writer
}

func (o *serveOptions) addFlags(cmd *cobra.Command) {
	o.errOut = cmd.ErrOrStderr
	flags := cmd.Flags()
	flags.StringVar(&o.metricsAddress, "metrics-address", defaultMetricsAddress, "serve /metrics, /livez, /readyz and /readyz/strict on `HOST:PORT`; empty for nowhere")
	flags.StringVar(&o.statusAddress, "status-address", defaultStatusAddress, "serve /status and /recording, which name pods and ask for no credentials, on `HOST:PORT`; empty for nowhere")
	flags.IntVar(&o.record, "record", defaultRecordSize, "keep up to `N` inputs in the flight recorder; 0 turns it off")
	flags.StringVar(&o.recordDir, "record-dir", "", "also write the recording to files in `FOLDER`, which outlive a crash")
	flags.IntVar(&o.recordDirMiB, "record-dir-mib", 64, "keep the newest `N` MiB of those files")
}

func (o *serveOptions) check() error {
	switch {
	case o.record < 0:
		return fmt.Errorf("--record must not be negative, not %d", o.record)
	case o.recordDir != "" && o.record == 0:
		return errors.New("--record-dir needs --record above 0")
	case o.recordDirMiB < 1 || o.recordDirMiB > 1<<20:
		return fmt.Errorf("--record-dir-mib must be between 1 and %d, not %d", 1<<20, o.recordDirMiB)
	}
	return nil
}

// saveRecordings blocks until ctx ends, if there is a folder to write to.
func (o *serveOptions) saveRecordings(ctx context.Context, machine *fsm.Machine, logger *slog.Logger) error {
	if o.recordDir == "" {
		return nil
	}
	return ops.SaveRecordings(ctx, machine, ops.Folder{Path: o.recordDir, MaxBytes: int64(o.recordDirMiB) << 20, Daemon: daemonName(), Logger: logger})
}

func daemonName() string { return "podenroll " + buildVersion() }

// serve blocks until ctx ends, and then returns nil, or until a server fails. The
// metrics are the machine's, and more.
func (o *serveOptions) serve(ctx context.Context, machine *fsm.Machine, more ...prometheus.Collector) error {
	logger := slog.New(slog.NewTextHandler(o.errOut(), nil))
	routes := ops.Routes{Public: http.NewServeMux(), Private: http.NewServeMux(), Collectors: more, Daemon: daemonName()}
	if err := ops.Mount(machine, routes); err != nil {
		return err
	}
	var running sync.WaitGroup
	defer running.Wait()
	failed := make(chan error, 2)
	for _, s := range []struct {
		name, address string
		routes        http.Handler
	}{
		{"metrics", o.metricsAddress, routes.Public},
		{"status", o.statusAddress, routes.Private},
	} {
		if s.address == "" {
			continue
		}
		listener, err := listen(s.address)
		if err != nil {
			return fmt.Errorf("cannot listen on --%s-address %q: %w", s.name, s.address, err)
		}
		server := &http.Server{
			Handler: s.routes, ErrorLog: slog.NewLogLogger(logger.Handler(), slog.LevelWarn),
			ReadTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
		}
		// Every route only reads, so no request is worth delaying the successor for.
		defer server.Close()
		running.Add(1)
		go func() {
			defer running.Done()
			failed <- fmt.Errorf("serve %s: %w", s.name, server.Serve(listener))
		}()
		logger.Info("serving "+s.name, "address", listener.Addr().String())
	}
	select {
	case <-ctx.Done():
		return nil
	case err := <-failed:
		return err
	}
}

// listen returns an error that does not repeat the address.
func listen(address string) (net.Listener, error) {
	if err := checkAddress(address); err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", address)
	return listener, networkCause(err)
}

func checkAddress(address string) error {
	_, port, err := net.SplitHostPort(address)
	if _, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil {
		return errors.New("it must be HOST:PORT, such as " + defaultStatusAddress)
	}
	return nil
}

func networkCause(err error) error {
	var call *os.SyscallError
	if errors.As(err, &call) {
		return call.Err
	}
	var op *net.OpError
	if errors.As(err, &op) {
		return op.Err
	}
	return err
}
