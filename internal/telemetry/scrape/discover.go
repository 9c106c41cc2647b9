package scrape

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"time"

	"k8s.io/client-go/rest"
)

const (
	discoverTimeout = 10 * time.Second
	maxAnswer       = 64 << 10
)

// componentLine matches a component in the answer to /readyz?verbose.
var componentLine = regexp.MustCompile(`(?m)^\[[+-]\]([a-z0-9-]+) [A-Z]`)

// Discover asks the status port at address which components and stock ports its process has.
// It verifies the port as Prometheus will, and needs no credential.
func Discover(ctx context.Context, address string, tls TLS) (Target, error) {
	target := Target{Address: address}
	client, err := rest.HTTPClientFor(&rest.Config{
		Timeout: discoverTimeout, Proxy: http.ProxyURL(nil), TLSClientConfig: rest.TLSClientConfig{CAFile: tls.CAFile, ServerName: tls.ServerName},
	})
	if err != nil {
		return target, err
	}
	answer, _, err := get(ctx, client, "https://"+address+"/readyz?verbose")
	if err != nil {
		return target, err
	}
	for _, match := range componentLine.FindAllSubmatch(answer, -1) {
		target.Components = append(target.Components, string(match[1]))
	}
	if len(target.Components) == 0 {
		return target, errors.New("it names no component, so it is not the status port of a master")
	}
	answer, code, err := get(ctx, client, "https://"+address+"/stock-ports")
	if err != nil || code == http.StatusNotFound { // An earlier release has no such route.
		return target, err
	}
	if err := json.Unmarshal(answer, &target.StockPorts); err != nil {
		return target, fmt.Errorf("reading its stock ports: %w", err)
	}
	return target, nil
}

func get(ctx context.Context, client *http.Client, url string) (answer []byte, code int, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, 0, err
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, 0, err
	}
	defer response.Body.Close()
	if answer, err = io.ReadAll(io.LimitReader(response.Body, maxAnswer)); err != nil {
		return nil, 0, fmt.Errorf("reading its answer: %w", err)
	}
	return answer, response.StatusCode, nil
}
