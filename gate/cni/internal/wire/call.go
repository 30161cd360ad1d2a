package wire

import (
	"context"
	"errors"
	"net"
	"time"
)

// Call sends a request to the daemon on a socket, and waits for its response until
// the limit has passed or ctx ends.
func Call(ctx context.Context, socket string, request Request, limit time.Duration) (Response, error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	conn, err := new(net.Dialer).DialContext(ctx, "unix", socket)
	if err != nil {
		return Response{}, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()

	request.Version = Version
	if err := Write(conn, request); err != nil {
		return Response{}, err
	}
	response, err := Read[Response](conn)
	if err != nil && ctx.Err() != nil {
		err = errors.New("it took the request and gave no answer")
	}
	return response, err
}
