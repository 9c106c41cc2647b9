package process

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"syscall"

	"k8s.io/client-go/rest"

	"github.com/master/master/internal/control"
	"github.com/master/master/internal/datadir"
	"github.com/master/master/internal/election"
	"github.com/master/master/internal/etcd"
	"github.com/master/master/internal/locked"
	"github.com/master/master/internal/plane"
	"github.com/master/master/internal/upstream/version"
)

// claims are what a process holds for its whole life.
type claims struct {
	lock    *datadir.Lock
	status  net.Listener
	control net.Listener
	// cluster is the process's own access to the API server, if there is one.
	cluster *rest.Config
}

func (c *claims) release() {
	for _, listener := range []net.Listener{c.status, c.control} {
		if listener != nil {
			listener.Close()
		}
	}
	c.lock.Release()
}

// claim takes the directory and the ports, and prepares the directory. What
// fails here stops the start, since no retry would mend it.
func (p *process) claim(ctx context.Context) (_ *claims, err error) {
	resolved, c := p.plane.Load(), &claims{}
	if c.lock, err = resolved.Dir.Lock(); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			c.release()
		}
	}()
	cfg := resolved.Config
	if resolved.RunsAPIServer() {
		// Only a check: each attempt of the API server opens the port itself.
		probe, err := listen(ctx, cfg.BindAddress, cfg.SecurePort, "--secure-port")
		if err != nil {
			return nil, err
		}
		probe.Close()
	}
	if c.status, err = listen(ctx, cfg.BindAddress, cfg.StatusPort, "--status-port"); err != nil {
		return nil, err
	}
	if err := p.provision(ctx, c.lock, resolved); err != nil {
		return nil, err
	}
	if c.control, err = control.Listen(ctx, resolved.Dir); err != nil {
		return nil, err
	}

	metadata, err := resolved.Dir.ReadMetadata()
	if err != nil {
		return nil, err
	}
	id := election.NewProcessID()
	dead, err := c.lock.Succeed(id, resolved.Runs(etcd.Name) && resolved.RunsAPIServer() && !metadata.Membership.Clustered)
	if err != nil {
		return nil, err
	}
	p.runtime.Process = election.NewProcess(id, dead)
	if resolved.RunsAPIServer() || resolved.UsesOtherAPIServer() {
		if c.cluster, err = locked.LoadKubeconfig(resolved.Kubeconfig()); err != nil {
			return nil, err
		}
		c.cluster.QPS, c.cluster.UserAgent = -1, "master"
	}
	if resolved.RunsAPIServer() {
		p.runtime.Admin = c.cluster
		bypassProxy(resolved.Local.String())
	}
	return c, nil
}

func (p *process) provision(ctx context.Context, lock *datadir.Lock, resolved *plane.Plane) error {
	if displaced, err := lock.FinishReplacement(); err != nil {
		return fmt.Errorf("finishing an interrupted restore or join: %w", err)
	} else if displaced != "" {
		p.log.Warn("Finished an interrupted restore or join", "displaced", displaced)
	}
	if err := resolved.Dir.CheckRecorded(); err != nil {
		return err
	}
	p.log.Info("Starting", "kubernetes", version.Kubernetes(), "dataDir", string(resolved.Dir))
	for _, notice := range resolved.Notices {
		p.log.Warn(notice)
	}
	if err := p.settleMembership(ctx, lock); err != nil {
		return err
	}
	if err := p.prepareUpgrade(ctx); err != nil {
		return err
	}
	metadata, err := resolved.Dir.ReadMetadata()
	if err != nil {
		return err
	}
	if resolved.RunsAPIServer() && !metadata.HasClusterKeys {
		p.log.Info("First start: creating certificate authorities, keys and kubeconfigs")
	}
	return resolved.Provision()
}

func listen(ctx context.Context, address string, port int, flag string) (net.Listener, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort(address, strconv.Itoa(port)))
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		return nil, fmt.Errorf("port %d on %s is in use; stop what listens there, or choose another with %s", port, address, flag)
	case errors.Is(err, syscall.EADDRNOTAVAIL):
		return nil, fmt.Errorf("%s is not an address of this host; change --bind-address", address)
	case errors.Is(err, syscall.EACCES):
		return nil, fmt.Errorf("this user may not listen on port %d; choose one above 1023 with %s", port, flag)
	}
	return listener, err
}

// bypassProxy keeps HTTPS_PROXY from coming between components of one process.
func bypassProxy(host string) {
	exempt := os.Getenv("NO_PROXY")
	if exempt == "" {
		exempt = os.Getenv("no_proxy")
	}
	_ = os.Setenv("NO_PROXY", exempt+","+host) // fails only for an invalid name
}
