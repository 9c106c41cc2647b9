package wiring

import "testing"

func TestClashingPorts(t *testing.T) {
	for settings, want := range map[string]string{
		"with: [gpu-extender]\ngpuExtender: {port: 9000}\nstatus: {schedulerPort: 9000}": "gpuExtender.port is 9000, and so is status.schedulerPort",
		"with: [gpu-extender]\ngpuExtender: {port: 2380}":                                "gpuExtender.port is 2380, and so is etcd.peerPort",
		"with: [gpu-extender, tunnel]\ngpuExtender: {port: 8132}":                        "tunnel.port is 8132, and so is gpuExtender.port",
	} {
		_, err := tryResolve(t, load(t, settings))
		expectError(t, err, want)
	}
	// A port is free if what it belongs to does not run.
	resolve(t, load(t, otherAPI+"components: [gpu-extender]\ngpuExtender: {port: 6443}\nstatusPort: 8132"))
}

func TestPortsThatNoServiceGets(t *testing.T) {
	ports := resolve(t, load(t, "with: [tunnel]\nstatusPort: 65534\nendpoint: lb.example:443\ntunnel: {endpoint: 'lb.example:9000'}")).masterPorts()
	for port, want := range map[int]string{
		6443: "the API server", 8132: "the tunnel", 9000: "the tunnel's endpoint", 65534: "master's status port",
		65535: "the status port of a split unit", 65536: "", 443: "", 0: "",
	} {
		if ports[port] != want {
			t.Errorf("port %d is for %q, want %q", port, ports[port], want)
		}
	}
}
