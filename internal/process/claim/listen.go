package claim

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"syscall"

	"github.com/master/master/internal/files/descriptors"
	"github.com/master/master/internal/wiring"
)

// Listen opens a TCP port. setting names the flag or the field that chose it.
func Listen(ctx context.Context, address string, port int, setting string) (net.Listener, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort(address, strconv.Itoa(port)))
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		return nil, fmt.Errorf("port %d on %s is in use; stop what listens there, or choose another with %s", port, address, setting)
	case errors.Is(err, syscall.EADDRNOTAVAIL):
		return nil, fmt.Errorf("%s is not an address of this host; change --bind-address", address)
	case errors.Is(err, syscall.EACCES):
		return nil, fmt.Errorf("this user may not listen on port %d; choose one above 1023 with %s", port, setting)
	case err != nil:
		return nil, err
	}
	return descriptors.Limit(listener), nil
}

// CheckSecurePort fails if the API server could not open its port.
func CheckSecurePort(ctx context.Context, spec *wiring.Spec) error {
	return checkPort(ctx, spec.Config.BindAddress, spec.Config.SecurePort, "--secure-port")
}

// ListenForUnits opens the port on which split API servers reach etcd.
func ListenForUnits(ctx context.Context, spec *wiring.Spec) (net.Listener, error) {
	return Listen(ctx, spec.Config.BindAddress, spec.GatewayPort(), "etcd.clientPort")
}

// CheckPeerPort fails if etcd could not open its peer port.
func CheckPeerPort(ctx context.Context, spec *wiring.Spec) error {
	return checkPort(ctx, spec.Peer.Listen.Addr().String(), int(spec.Peer.Listen.Port()), "--peer-port")
}

// checkPort fails if a port cannot be opened. It closes the port again, because each
// attempt of the component opens the port itself.
func checkPort(ctx context.Context, address string, port int, setting string) error {
	probe, err := Listen(ctx, address, port, setting)
	if err == nil {
		probe.Close()
	}
	return err
}
