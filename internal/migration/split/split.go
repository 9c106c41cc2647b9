// Package split makes all that a component needs to run in a systemd unit of its
// own, as master or as the stock program.
package split

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"path/filepath"
	"slices"
	"strconv"

	"k8s.io/client-go/rest"

	"github.com/master/master/internal/components"
	"github.com/master/master/internal/components/tunnel"
	"github.com/master/master/internal/files/bundle"
	"github.com/master/master/internal/files/suggest"
	"github.com/master/master/internal/wiring"
)

// Request is what `master split` asks of the running master.
type Request struct {
	Component string `json:"component"`
	// Dir is the absolute path at which the files will be, on the unit's host.
	Dir   string `json:"dir"`
	Stock bool   `json:"stock"`
	// StatusPort and Program get defaults when they are zero.
	StatusPort int    `json:"statusPort"`
	Program    string `json:"program"`
}

// Result is the unit's files, and what the operator has left to do.
type Result struct {
	Files bundle.Files `json:"files"`
	Steps string       `json:"steps"`
}

// unit holds the state of one split while its files are generated.
type unit struct {
	Request
	spec      *wiring.Spec
	component components.Component
	plan      components.Plan
	files     *bundle.Builder
	// runsHere is whether the master runs the component now.
	runsHere bool

	service     string
	lost, notes []string
}

// Prepare grants the unit its rights in the cluster, and returns its files.
func Prepare(ctx context.Context, running *wiring.Spec, admin *rest.Config, request Request) (Result, error) {
	if !running.RunsAPIServer() {
		return Result{}, errors.New("this process has no keys to issue credentials with; run `master split` where the API server runs")
	}
	u := &unit{Request: request, files: bundle.NewBuilder(request.Dir), runsHere: running.Runs(request.Component)}
	if err := u.configure(ctx, running); err != nil {
		return Result{}, err
	}
	if !u.plan.Client.Election.LeaderElect {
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
	// Credentials are issued last, so that none is recorded for a split that was refused.
	if err := u.issueCredentials(); err != nil {
		return Result{}, err
	}
	return Result{Files: u.files.Files, Steps: u.steps()}, nil
}

// configure finds the component, whether or not the master runs it now.
func (u *unit) configure(ctx context.Context, running *wiring.Spec) (err error) {
	if c, found := running.Catalog.Find(u.Component); !found {
		return fmt.Errorf("there is no component %q%s", u.Component, suggest.Among(u.Component, running.Catalog.Names()))
	} else if c.Name == tunnel.Name {
		return errors.New("tunnel serves only the API server of its own process, so it cannot move to a unit; run it on every master")
	} else if !c.HasLease() {
		return fmt.Errorf("%s has no Lease, and stays with the data directory; split the other components instead", u.Component)
	}
	// The component is added to the spec, because process-wide flags are collected
	// only from the components that run.
	if u.spec, err = running.With(u.Component); err != nil {
		return err
	}
	u.component, _ = u.spec.Components.Find(u.Component)
	u.plan, err = u.component.TryConfigure(ctx)
	return err
}

// position is a component's place in the catalog. Groups of controllers, which
// share a section with an earlier component, count last. So adding a group moves
// no other component's port.
func position(catalog components.List, name string) int {
	var ordered, groups []string
	for i, c := range catalog {
		if c.Section != "" && i > 0 && c.Section == catalog[i-1].Section {
			groups = append(groups, c.Name)
		} else {
			ordered = append(ordered, c.Name)
		}
	}
	return slices.Index(append(ordered, groups...), name)
}

func (u *unit) path(name string) string { return filepath.Join(u.Dir, name) }

// choosePort gives each component a port of its own, so that units can share a host.
func (u *unit) choosePort(usual int) {
	u.StatusPort = cmp.Or(u.StatusPort, usual, u.spec.Config.StatusPort+position(u.spec.Catalog, u.Component))
}

// bindAddress returns loopback if the master listens on loopback, and otherwise
// the wildcard address, because the unit's host may not have the master's address.
func (u *unit) bindAddress() string {
	if netip.MustParseAddr(u.spec.Config.BindAddress).IsLoopback() {
		return "127.0.0.1"
	}
	return "0.0.0.0"
}

// statusAddress returns the status port's address, assuming that the unit runs on
// the master's host.
func (u *unit) statusAddress() string {
	host := u.spec.Advertised.String()
	if u.bindAddress() != "0.0.0.0" {
		host = u.bindAddress()
	}
	return net.JoinHostPort(host, strconv.Itoa(u.StatusPort))
}
