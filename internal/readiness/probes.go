package readiness

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"time"

	certutil "k8s.io/client-go/util/cert"

	"github.com/master/master/internal/files/userfile"
)

const probeTimeout = 3 * time.Second

// http2Preface makes a gRPC server, such as a container runtime, answer. It was
// designed so that servers of other protocols refuse it.
const http2Preface = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"

var errSilent = fmt.Errorf("no answer within %s", probeTimeout)

// checkURL fails unless a GET of address returns a 2xx status. subject is the URL
// without the parts that may be secret.
func checkURL(ctx context.Context, address, caFile string) (subject string, err error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return "url", errors.New("it cannot be parsed")
	}
	subject = (&url.URL{Scheme: request.URL.Scheme, Host: request.URL.Host, Path: request.URL.Path}).String()
	transport := &http.Transport{TLSClientConfig: &tls.Config{}, DisableKeepAlives: true}
	if err := userfile.CheckInputs(caFile); err != nil {
		return subject, err
	}
	if caFile != "" {
		if transport.TLSClientConfig.RootCAs, err = certutil.NewPool(caFile); err != nil {
			return subject, err
		}
	}
	// Redirects are not followed, because they often lead to a login or maintenance page.
	client := &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	response, err := client.Do(request)
	if err != nil {
		return subject, brief(errors.Unwrap(err))
	}
	defer response.Body.Close()
	if response.StatusCode < http.StatusOK || response.StatusCode >= http.StatusMultipleChoices {
		return subject, fmt.Errorf("it answers %d %s", response.StatusCode, http.StatusText(response.StatusCode))
	}
	return subject, nil
}

// checkSocket requires a response from the server. Connecting is not enough: the kernel
// accepts connections for a hung server, and systemd for a server that has not started.
func checkSocket(ctx context.Context, path string) error {
	connection, err := (&net.Dialer{Timeout: probeTimeout}).DialContext(ctx, "unix", path)
	if err != nil {
		return brief(err)
	}
	defer connection.Close()
	if err := connection.SetDeadline(time.Now().Add(probeTimeout)); err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = connection.SetDeadline(time.Now()) })()
	if _, err = io.WriteString(connection, http2Preface); err == nil {
		_, err = connection.Read(make([]byte, 1))
	}
	// A closed connection also counts as a response.
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return errSilent
	}
	return nil
}

func checkTCP(ctx context.Context, address string) error {
	connection, err := (&net.Dialer{Timeout: probeTimeout}).DialContext(ctx, "tcp", address)
	if err != nil {
		return brief(err)
	}
	return connection.Close()
}

// brief removes the address from err, because the subject of the readiness check already
// includes it.
func brief(err error) error {
	if errors.Is(err, context.DeadlineExceeded) {
		return errSilent
	}
	if call, ok := errors.AsType[*os.SyscallError](err); ok {
		return call.Err
	}
	return err
}
