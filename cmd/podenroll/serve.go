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

	errOut func() io.Writer
}

func (o *serveOptions) addFlags(cmd *cobra.Command) {
	o.errOut = cmd.ErrOrStderr
	flags := cmd.Flags()
	flags.StringVar(&o.metricsAddress, "metrics-address", defaultMetricsAddress, "serve /metrics, /livez, /readyz and /readyz/strict on `HOST:PORT`; empty for nowhere")
	flags.StringVar(&o.statusAddress, "status-address", defaultStatusAddress, "serve /status and /recording, which name pods and ask for no credentials, on `HOST:PORT`; empty for nowhere")
	flags.IntVar(&o.record, "record", defaultRecordSize, "keep up to `N` inputs in the flight recorder; 0 turns it off")
}

// serve blocks until ctx ends, and then returns nil, or until a server fails. The
// metrics are the machine's, and more.
func (o *serveOptions) serve(ctx context.Context, machine *fsm.Machine, more ...prometheus.Collector) error {
	logger := slog.New(slog.NewTextHandler(o.errOut(), nil))
	var running sync.WaitGroup
	defer running.Wait()
	failed := make(chan error, 2)
	for _, s := range []struct {
		name, address string
		routes        http.Handler
	}{
		{"metrics", o.metricsAddress, metricsRoutes(machine, more)},
		{"status", o.statusAddress, statusRoutes(machine)},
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
