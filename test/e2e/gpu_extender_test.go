package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/master/master/test/harness"
)

// gpuBalancer forwards a port to the first of others that listens.
func gpuBalancer(t *testing.T, port int, backends []int) {
	listener, err := net.Listen("tcp", harness.Loopback(port))
	harness.Must(t, err)
	var running sync.WaitGroup
	forward := func(client net.Conn) {
		defer client.Close()
		for _, backend := range backends {
			if server, err := net.Dial("tcp", harness.Loopback(backend)); err == nil {
				running.Go(func() { _, _ = io.Copy(server, client); server.Close() })
				_, _ = io.Copy(client, server)
				return
			}
		}
	}
	running.Go(func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			running.Go(func() { forward(client) })
		}
	})
	t.Cleanup(func() { listener.Close(); running.Wait() })
}

func TestSharedGPUsThroughTheExtender(t *testing.T) {
	t.Parallel()
	m, front, ports := harness.New(t), harness.Port(t), []int{harness.Port(t), harness.Port(t)}
	gpuBalancer(t, front, ports)
	m.StartReady("--config", m.Write("master.yaml", fmt.Sprintf("%sscheduler: {%s}\ngpuExtender: {port: %d, %s}", gpuCluster, gpuSharing, front, gpuLease)))
	leader, _ := gpuUnits(t, m, "gpu-extender", func(unit int, config string) string {
		return strings.Replace(config, fmt.Sprint("port: ", front), fmt.Sprint("port: ", ports[unit]), 1)
	})
	steps := m.CLI("split", "scheduler", "--stock", "--output", m.Path("stock"),
		"--program", harness.Build(t, harness.StockScheduler), "--status-port", fmt.Sprint(harness.Port(t)))
	harness.Contains(t, steps, "gpu-extender")
	harness.Launch(t, harness.UnitCommand(t, m.Path("stock/kube-scheduler.service")))

	scheduler := harness.Config(t, m.Path("stock/scheduler.kubeconfig"))
	node := harness.Config(t, m.Kubeconfig("system:node:a", "system:nodes"))
	nobody := &rest.Config{TLSClientConfig: rest.TLSClientConfig{CAFile: filepath.Join(m.Dir, "pki", "serving-ca.crt")}}
	for _, c := range []struct {
		as           *rest.Config
		port         int
		method, path string
		want         int
	}{
		{nobody, ports[0], http.MethodGet, "readyz", http.StatusOK},
		{nobody, ports[1], http.MethodGet, "readyz", http.StatusServiceUnavailable},
		{nobody, ports[0], http.MethodPost, "bind", http.StatusUnauthorized},
		{node, ports[0], http.MethodPost, "bind", http.StatusForbidden},
		{scheduler, ports[0], http.MethodPost, "filter", http.StatusBadRequest},
		{scheduler, ports[1], http.MethodPost, "bind", http.StatusServiceUnavailable},
	} {
		c.as.ServerName = "master-status"
		client, err := rest.HTTPClientFor(c.as)
		harness.Must(t, err)
		request, err := http.NewRequestWithContext(t.Context(), c.method, "https://"+harness.Loopback(c.port)+"/"+c.path, strings.NewReader("{}"))
		harness.Must(t, err)
		response, err := client.Do(request)
		harness.Must(t, err)
		if response.Body.Close(); response.StatusCode != c.want {
			t.Errorf("%s %s: %d, want %d", c.method, request.URL, response.StatusCode, c.want)
		}
	}

	b := newGPUBench(t, m)
	b.share()
	b.admit()
	b.skipAdmission()
	b.cordon()
	b.prefer()
	b.rebalance(m)
	b.sideline()
	b.refuse(m)
	b.failOver(leader.Kill)
}
