package split

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/master/master/internal/components/apiserver"
	"github.com/master/master/internal/components/etcd"
	"github.com/master/master/internal/files/bundle"
	"github.com/master/master/internal/files/shell"
	"github.com/master/master/internal/migration/units"
	"github.com/master/master/internal/pki"
	"github.com/master/master/internal/wiring"
	"github.com/master/master/pkg/controllers"
	"github.com/master/master/pkg/scheduler"
)

const adminKubeconfig = "admin.kubeconfig"

// programs are the components that have a stock program, in the order in which they move.
var programs = []string{etcd.Name, apiserver.Name, controllers.Name, scheduler.Name}

// whole holds the state of `master split --all`.
type whole struct {
	Request
	running *wiring.Spec
	// earlier are the units that the master had before.
	earlier units.List
	written []*unit
}

// prepareAll writes a unit, in a directory of its own, for each of the programs that needs one.
func (s *Splitter) prepareAll(ctx context.Context, running *wiring.Spec, request Request) (Result, error) {
	w := &whole{Request: request, running: running}
	if err := w.write(ctx); err != nil {
		return Result{}, err
	}
	if err := s.commit(ctx, w.written...); err != nil {
		return Result{}, err
	}
	files := bundle.Files{}
	for _, u := range w.written {
		for name, content := range u.files.Files {
			files[filepath.Join(u.Component, name)] = content
		}
	}
	if !w.Stock {
		return Result{Files: files, Steps: w.steps()}, nil
	}
	admin := pki.Leaf{Name: "admin.stock", Authority: pki.ClientCA, User: "admin", Groups: []string{user.SystemPrivilegedGroup}, Lifetime: longLifetime}
	credential, err := running.PKI().Issue(admin)
	if err != nil {
		return Result{}, err
	}
	files[adminKubeconfig], err = running.PKI().PortableKubeconfig(running.EndpointURL, admin.User, credential)
	return Result{Files: files, Steps: w.steps()}, err
}

func (w *whole) write(ctx context.Context) (err error) {
	if w.earlier, err = w.running.Units().List(); err != nil {
		return err
	}
	spec := w.running
	if w.Stock {
		if etcdUnits := w.earlier.Of(etcd.Name); spec.UsesEtcdUnit() && !etcdUnits[0].Stock {
			return fmt.Errorf("etcd's unit %s runs master; fold it back and retire it, and then run this command again", etcdUnits[0])
		}
		if spec, err = stockOnly(spec); err != nil {
			return err
		}
	}
	var etcdURL string
	for _, component := range programs {
		if !w.needsUnit(component) {
			continue
		}
		request := w.Request
		if request.Component, request.Dir = component, filepath.Join(w.Dir, component); !slices.Contains(programs[:2], component) {
			request.Address = ""
		}
		u := newUnit(spec, request)
		u.etcdURL = etcdURL
		if err := u.write(ctx); err != nil {
			return fmt.Errorf("%s: %w", component, err)
		}
		if w.written = append(w.written, u); component == etcd.Name {
			etcdURL = u.record.URL
		}
	}
	if len(w.written) == 0 {
		return errors.New("each of " + strings.Join(programs, ", ") + " runs outside the master already, so there is nothing to write")
	}
	return nil
}

// needsUnit reports whether the master runs a component. With Stock, it also reports whether
// the component has no unit that works without master.
func (w *whole) needsUnit(component string) bool {
	if runs := w.running.Runs(component); runs || !w.Stock || component == etcd.Name {
		return runs
	}
	return !slices.ContainsFunc(w.earlier.Of(component), standsAlone)
}

func standsAlone(unit units.Unit) bool { return unit.Stock && unit.GatewayURL == "" }

// stockOnly returns the spec without what would make a stock program count on master:
// groups of controllers, and shared GPUs.
func stockOnly(spec *wiring.Spec) (*wiring.Spec, error) {
	cfg := *spec.Given
	isGroup := func(name string) bool { return strings.HasPrefix(name, controllers.Name+"-") }
	for _, names := range []*[]string{&cfg.Components, &cfg.With, &cfg.Without} {
		*names = slices.DeleteFunc(slices.Clone(*names), isGroup)
	}
	cfg.Controllers.Groups, cfg.Scheduler.SharedGPU, cfg.Scheduler.GPURuntimeClass = nil, false, ""
	return spec.WithConfig(&cfg)
}

func (w *whole) steps() string {
	var p procedure
	var names []string
	for _, u := range w.written {
		names = append(names, u.Component)
	}
	fmt.Fprintf(&p, "Wrote the units of %s, each in its own directory in %s. Their rights are granted already.\n", strings.Join(names, ", "), shell.Join(w.Dir))
	p.step("The units' host needs that directory at the same path, and these programs:", w.programs()...)
	var last []*unit
	for _, u := range w.written {
		// The master must hand etcd over, but a stock program takes over the rest when the master stops.
		if w.Stock && u.Component != etcd.Name {
			last = append(last, u)
			continue
		}
		u.addMove(&p)
	}
	if w.Stock {
		w.addFarewell(&p, last)
	}
	var lost, warnings []string
	for _, u := range w.written {
		for _, text := range u.lost {
			lost = append(lost, u.Component+": "+text)
		}
		for _, text := range u.warnings() {
			warnings = append(warnings, u.Component+": "+text)
		}
	}
	p.list("With the stock programs you lose:", append(lost, w.lost()...))
	p.warn(warnings)
	return p.String()
}

func (w *whole) programs() (lines []string) {
	for _, u := range w.written {
		lines = append(lines, shell.Join(u.Program)+"   # "+strings.TrimSuffix(u.programVersion(), ","))
	}
	return slices.Compact(lines)
}

// addFarewell adds the steps in which stock units take over from the master, and from its other units.
func (w *whole) addFarewell(p *procedure, last []*unit) {
	var start []string
	for _, u := range last {
		start = append(start, u.startCommands()...)
		if u.Component == apiserver.Name && !u.takesMastersPort() {
			p.step("Make the endpoint " + w.running.EndpointURL + " lead to " + u.record.URL + " too.")
		}
	}
	// An earlier stock API server has the same service name as the one that replaces it.
	replaced := w.earlier.Where(func(unit units.Unit) bool { return unit.Stock && !standsAlone(unit) })
	if len(replaced) > 0 {
		start = append(start, "sudo systemctl daemon-reload", "sudo systemctl restart kube-apiserver")
	}
	p.step("Start the other units. Each waits for its port or its Lease.", start...)
	stop := []string{"master"}
	for _, unit := range w.earlier {
		if !unit.Stock && !slices.Contains(stop, unit.Service) {
			stop = append(stop, unit.Service)
		}
	}
	p.step("Stop everything that runs master, on whichever host it is:", shell.Join(append([]string{"sudo", "systemctl", "disable", "--now"}, stop...)...))
	p.step("Check the cluster. The master program can then be deleted. Keep "+shell.Join(w.running.Dir.PKI())+", whose CAs you need for new certificates.",
		shell.Join("sudo", "kubectl", "--kubeconfig", filepath.Join(w.Dir, adminKubeconfig), "get", "nodes"))
}

// lost lists what goes with the master itself.
func (w *whole) lost() []string {
	if !w.Stock {
		return nil
	}
	lost := []string{
		"master's snapshots, which include the keys; use `etcdctl snapshot save`, and back up the units' directories",
		"master's commands and metrics; `kubeadm token create` makes tokens, but nothing keeps the settings that `kubeadm join` reads up to date",
	}
	if w.running.Config.Scheduler.SharedGPU {
		lost = append(lost, "shared GPUs; install HAMi's own scheduler")
	}
	for _, c := range w.running.Catalog {
		switch {
		case slices.Contains(programs, c.Name) || !w.running.Runs(c.Name) && len(w.earlier.Of(c.Name)) == 0:
		case c.Section == controllers.Name:
			lost = append(lost, "the group "+c.Name+", whose controllers go back to kube-controller-manager")
		default:
			lost = append(lost, "the component "+c.Name+"; what it has written to the cluster stays")
		}
	}
	return lost
}
