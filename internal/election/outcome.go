package election

import (
	"bufio"
	"bytes"
	"io"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"
)

// webhookFailure is in the API server's Status, in every encoding, when it refuses a
// request because an admission webhook is down.
const webhookFailure = "failed calling webhook"

// sendWrite makes a request, and reports whether the server may still apply it afterwards.
func sendWrite(next http.RoundTripper, request *http.Request) (response *http.Response, doubtful bool, err error) {
	// A request that got no connection was not sent. The transport looks for a second
	// connection only if the server has not processed the request on the first.
	var connected atomic.Bool
	response, err = next.RoundTrip(request.WithContext(httptrace.WithClientTrace(request.Context(), &httptrace.ClientTrace{
		GetConn: func(string) { connected.Store(false) },
		GotConn: func(httptrace.GotConnInfo) { connected.Store(true) },
	})))
	if err != nil {
		return nil, connected.Load(), err
	}
	// Any other server error may come from a proxy that gave up on the API server, or from an
	// API server that gave up on etcd.
	return response, response.StatusCode >= http.StatusInternalServerError && !refusedForWebhook(response), nil
}

// refusedForWebhook looks at the start of the body, and leaves all of it for the caller to read.
func refusedForWebhook(response *http.Response) bool {
	if response.StatusCode != http.StatusInternalServerError {
		return false
	}
	body := bufio.NewReader(response.Body)
	response.Body = struct {
		io.Reader
		io.Closer
	}{body, response.Body}
	start, _ := body.Peek(body.Size()) // most bodies are shorter
	return bytes.Contains(start, []byte(webhookFailure))
}
