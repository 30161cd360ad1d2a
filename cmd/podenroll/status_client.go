package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/podenroll/podenroll/internal/plain"
	"github.com/podenroll/podenroll/metrics"
)

// maxAnswer bounds what is read from a daemon. It is a scenario file's limit.
const maxAnswer = 16 << 20

// daemonClient asks a running daemon's status server.
type daemonClient struct {
	address string
	timeout time.Duration
}

func (c *daemonClient) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&c.address, "address", defaultStatusAddress, "the daemon's --status-address, as `HOST:PORT`")
	cmd.Flags().DurationVar(&c.timeout, "timeout", 30*time.Second, "how long to wait for its answer")
	cobra.CheckErr(errors.Join(
		cmd.RegisterFlagCompletionFunc("address", cobra.NoFileCompletions),
		cmd.RegisterFlagCompletionFunc("timeout", cobra.NoFileCompletions),
	))
}

// get returns the body of an answer of the given media type.
func (c *daemonClient) get(ctx context.Context, path string, query url.Values, mediaType string) ([]byte, error) {
	if err := checkAddress(c.address); err != nil {
		return nil, fmt.Errorf("--address %q: %w", c.address, err)
	}
	if c.timeout <= 0 {
		return nil, fmt.Errorf("--timeout must be positive, not %v", c.timeout)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, c.timeout, fmt.Errorf("no answer within %v", c.timeout))
	defer cancel()
	target := url.URL{Scheme: "http", Host: c.address, Path: path, RawQuery: query.Encode()}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target.String(), nil)
	if err != nil {
		return nil, fmt.Errorf("--address %q: %w", c.address, errors.Unwrap(err))
	}
	// No proxy and no redirect: only the given address is asked.
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return nil, c.failure(fmt.Sprintf("%v; is it running, and is this its --status-address?", networkCause(err)))
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxAnswer+1))
	got, _, _ := mime.ParseMediaType(response.Header.Get("Content-Type"))
	switch {
	case err != nil:
		return nil, c.failure(fmt.Sprintf("its answer broke off: %v", networkCause(err)))
	case response.StatusCode == http.StatusNotFound:
		return nil, c.failure(fmt.Sprintf("it does not serve %s; is this its --status-address?", path))
	case response.StatusCode != http.StatusOK:
		return nil, c.failure(fmt.Sprintf("%s: %.300s", response.Status, strings.TrimSpace(string(body))))
	case got != mediaType:
		return nil, c.failure(fmt.Sprintf("it answers with %q, not %s; is this its --status-address?", got, mediaType))
	case len(body) > maxAnswer:
		return nil, c.failure("its answer is larger than 16 MiB")
	}
	return body, nil
}

func (c *daemonClient) failure(cause string) error {
	return exitError{exitFailed, errors.New(plain.Text("the daemon at " + c.address + ": " + cause))}
}

// status returns the status of one pod or, with "", of all, and its JSON as it came.
func (c *daemonClient) status(ctx context.Context, pod string) (*metrics.Status, []byte, error) {
	query := url.Values{}
	if pod != "" {
		query.Set("pod", pod)
	}
	body, err := c.get(ctx, "/status", query, "application/json")
	if err != nil {
		return nil, nil, err
	}
	var status metrics.Status
	err = json.Unmarshal(body, &status)
	switch {
	case status.Version > metrics.StatusVersion:
		return nil, nil, c.failure(fmt.Sprintf("its status has version %d, and this podenroll reads %d", status.Version, metrics.StatusVersion))
	case err != nil:
		return nil, nil, c.failure(fmt.Sprintf("its answer is no status: %v", err))
	case status.Version != metrics.StatusVersion:
		return nil, nil, c.failure("its answer is no status: it has no version")
	}
	return &status, body, nil
}
