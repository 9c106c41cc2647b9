package harness

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"k8s.io/client-go/rest"
)

// Calls is what some callers have noticed.
type Calls struct {
	Answered    int
	Failures    []error
	LongestWait time.Duration
}

// CallDuring sends requests to an API server before, during and after a change. Like curl,
// each request has a connection of its own and is never retried. The callers use both
// versions of HTTP, and both read and write.
func CallDuring(t testing.TB, config *rest.Config, change func()) Calls {
	t.Helper()
	var mu sync.Mutex
	var calls Calls
	ctx, stop := context.WithCancel(t.Context())
	var callers sync.WaitGroup
	finish := sync.OnceFunc(func() {
		stop()
		callers.Wait()
	})
	defer finish()
	for _, http2 := range []bool{false, true} {
		for _, method := range []string{http.MethodGet, http.MethodPost} {
			tlsConfig, err := rest.TLSConfigFor(config)
			Must(t, err)
			client := &http.Client{Timeout: Timeout, Transport: &http.Transport{
				TLSClientConfig: tlsConfig, DialContext: config.Dial, DisableKeepAlives: true, ForceAttemptHTTP2: http2,
			}}
			callers.Go(func() {
				for ctx.Err() == nil {
					began := time.Now()
					err := call(client, method, config.Host+"/api/v1/namespaces/default/configmaps?labelSelector=none&dryRun=All")
					mu.Lock()
					if calls.LongestWait = max(calls.LongestWait, time.Since(began)); err == nil {
						calls.Answered++
					} else {
						calls.Failures = append(calls.Failures, err)
					}
					mu.Unlock()
					time.Sleep(50 * time.Millisecond)
				}
			})
		}
	}
	awaitMore := func() {
		answered := func() int {
			mu.Lock()
			defer mu.Unlock()
			return calls.Answered
		}
		want := answered() + 10
		Eventually(t, "requests to be answered", func() error { return Unless(answered() >= want, "%d have been", answered()) })
	}
	awaitMore()
	change()
	awaitMore()
	finish()
	return calls
}

func call(client *http.Client, method, url string) error {
	var body io.Reader
	if method == http.MethodPost {
		body = strings.NewReader(`{"metadata": {"name": "call"}}`)
	}
	request, err := http.NewRequestWithContext(context.Background(), method, url, body)
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode >= http.StatusMultipleChoices {
		err = fmt.Errorf("%s %s: %s: %.200s", method, response.Proto, response.Status, answer)
	}
	return err
}
