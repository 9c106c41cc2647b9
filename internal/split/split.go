// Package split makes all that a component needs to run in a systemd unit of its
// own, as master or as the stock program.
package split

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/netip"
	"path/filepath"
	"strconv"

	"k8s.io/client-go/rest"

	"github.com/master/master/internal/bundle"
	"github.com/master/master/internal/locked"
	"github.com/master/master/internal/plane"
)

// Request is what `master split` asks of the running master.
type Request struct {
	Component string `json:"component"`
	// Dir is the absolute path at which the files will be, on the unit's host.
	Dir   string `json:"dir"`
	Stock bool   `json:"stock"`
	// StatusPort and Program are chosen when they are zero.
	StatusPort int    `json:"statusPort"`
	Program    string `json:"program"`
}

// Result is the unit's files, and what the operator has left to do.
type Result struct {
	Files bundle.Files `json:"files"`
	Steps string       `json:"steps"`
}

// unit is a request on its way to a result.
type unit struct {
	Request
	plane     *plane.Plane
	component plane.Movable
	settings  locked.Settings
	files     *bundle.Builder
	// runsHere is whether the master runs the component now.
	runsHere bool

	service     string
	lost, notes []string
}

// Prepare grants the unit its rights in the cluster, and returns its files.
func Prepare(ctx context.Context, running *plane.Plane, admin *rest.Config, request Request) (Result, error) {
	if !running.RunsAPIServer() {
		return Result{}, errors.New("this process has no keys to issue credentials with; run `master split` where the API server runs")
	}
	u := &unit{Request: request, files: bundle.NewBuilder(request.Dir), runsHere: running.Runs(request.Component)}
	var err error
	if u.plane, err = running.Running(u.Component); err != nil {
		return Result{}, err
	}
	if u.component, err = u.plane.Movable(u.Component); err != nil {
		return Result{}, err
	}
	if _, u.settings, err = u.component.Locked.Plan(); err != nil {
		return Result{}, err
	}
	if !u.settings.Election.LeaderElect {
		return Result{}, errors.New(u.Component + " has leader election off, so two copies would both work; turn it on and reload first")
	}
	write := u.writeOurs
	if u.Stock {
		write = u.writeStock
	}
	if err := write(); err != nil {
		return Result{}, err
	}
	if err := u.grant(ctx, admin); err != nil {
		return Result{}, err
	}
	// Last, so that no credential is recorded for a split that was refused.
	if err := u.issueCredentials(); err != nil {
		return Result{}, err
	}
	return Result{Files: u.files.Files, Steps: u.steps()}, nil
}

func (u *unit) path(name string) string { return filepath.Join(u.Dir, name) }

// choosePort gives each component a port of its own, so that units can share a host.
func (u *unit) choosePort(usual int) {
	u.StatusPort = cmp.Or(u.StatusPort, usual, u.plane.Config.StatusPort+u.component.Position)
}

// bindAddress opens the unit to other hosts only if the master is. The master's
// own address may not be the unit's.
func (u *unit) bindAddress() string {
	if netip.MustParseAddr(u.plane.Config.BindAddress).IsLoopback() {
		return "127.0.0.1"
	}
	return "0.0.0.0"
}

// statusAddress is right for a unit on the master's host.
func (u *unit) statusAddress() string {
	host := u.plane.Advertised.String()
	if u.bindAddress() != "0.0.0.0" {
		host = u.bindAddress()
	}
	return net.JoinHostPort(host, strconv.Itoa(u.StatusPort))
}
