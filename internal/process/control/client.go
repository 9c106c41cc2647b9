package control

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"strings"
	"syscall"
	"time"

	"github.com/master/master/internal/storage/datadir"
	"github.com/master/master/internal/supervisor"
)

const requestTimeout = 10 * time.Second

// ErrNotRunning means that no process owns the data directory.
var ErrNotRunning = errors.New("master is not running")

// ErrUnknownRoute means that the process is from a release that lacks the request.
var ErrUnknownRoute = errors.New("the running master is older than this command")

// refusal is the process's answer to a request that it will not carry out.
type refusal string

func (r refusal) Error() string { return string(r) }

// IsRefusal reports whether the process was reached, and refused the request.
func IsRefusal(err error) bool {
	_, ok := errors.AsType[refusal](err)
	return ok
}

// Client reaches the process that owns a data directory.
type Client struct{ Dir datadir.Dir }

// Status returns the process's report.
func (c Client) Status(ctx context.Context) (Report, error) {
	return Call[Report](ctx, c, http.MethodGet, "/status")
}

// FreshStatus is Status after the process has read the Leases that it does not hold.
func (c Client) FreshStatus(ctx context.Context) (Report, error) {
	return Call[Report](ctx, c, http.MethodGet, "/status?readLeases=true")
}

// Restart asks for a new attempt of a component, and returns its status from just before.
func (c Client) Restart(ctx context.Context, component string) (supervisor.Status, error) {
	return Call[supervisor.Status](ctx, c, http.MethodPost, "/restart?component="+url.QueryEscape(component))
}

// Call makes a request to a route added with Handle. Unless ctx has a deadline,
// it waits ten seconds for the answer.
func Call[Answer any](ctx context.Context, c Client, method, path string) (answer Answer, err error) {
	body, err := c.request(ctx, method, path)
	if err == nil {
		err = json.Unmarshal(body, &answer)
	}
	return answer, err
}

// Download is Call for a route whose answer is not JSON.
func (c Client) Download(ctx context.Context, path string) ([]byte, error) {
	return c.request(ctx, http.MethodGet, path)
}

func (c Client) request(ctx context.Context, method, path string) ([]byte, error) {
	if _, bounded := ctx.Deadline(); !bounded {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, requestTimeout)
		defer cancel()
	}
	request, err := http.NewRequestWithContext(ctx, method, "http://master"+path, nil)
	if err != nil {
		return nil, err
	}
	response, err := (&http.Transport{DialContext: c.dial, DisableKeepAlives: true}).RoundTrip(request)
	switch {
	case errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ECONNREFUSED):
		return nil, fmt.Errorf("%w in %s; start it, or name its directory with --data-dir", ErrNotRunning, c.Dir)
	case errors.Is(err, fs.ErrPermission):
		return nil, fmt.Errorf("%w; run this as the owner of %s", fs.ErrPermission, c.Dir)
	case err != nil:
		return nil, fmt.Errorf("the master in %s does not answer: %w", c.Dir, err)
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusNotFound {
		return nil, ErrUnknownRoute
	}
	if response.StatusCode != http.StatusOK {
		message, _ := io.ReadAll(response.Body)
		return nil, refusal(strings.TrimSpace(string(message)))
	}
	return io.ReadAll(response.Body)
}

func (c Client) dial(ctx context.Context, _, _ string) (net.Conn, error) {
	address, err := c.Dir.SocketAddress(socketName)
	if err != nil {
		return nil, err
	}
	return new(net.Dialer).DialContext(ctx, "unix", address)
}
