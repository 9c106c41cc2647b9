package cli

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/master/master/internal/files/atomicfile"
	"github.com/master/master/internal/files/suggest"
	"github.com/master/master/internal/pki"
	"github.com/master/master/internal/pki/credentials"
	"github.com/master/master/internal/telemetry/scrape"
	"github.com/master/master/pkg/controllers"
	"github.com/master/master/pkg/scheduler"
)

const scrapeUser = "system:master:prometheus"

// These are the values of --for.
const (
	forPrometheus     = "prometheus"
	forMixin          = "kubernetes-mixin"
	forKubePrometheus = "kube-prometheus"
)

func (a *app) scrapeConfigCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "scrape-config",
		Short: "Issue a metrics-only credential, and print a Prometheus config that uses it",
		Long: `Print a Prometheus configuration for this master's components, with the usual job names.
Run it beside a running API server, and again after a split with a --target for each unit.
Each run replaces the credential's files; earlier credentials stay valid until they expire.

With --for kubernetes-mixin, the configuration suits that project's alerts and dashboards, and etcd's.
With --for kube-prometheus, print Services and a ServiceMonitor instead, and issue no credential.`,
		Example: `  master scrape-config > prometheus.yml
  master scrape-config --credentials-dir /etc/prometheus/master --target 10.0.0.7:8445
  master scrape-config --for kube-prometheus | master kubectl apply -f -`,
		Args: exactly(),
	}
	flags := command.Flags()
	stack := flags.String("for", forPrometheus, "the monitoring `stack`: prometheus, kubernetes-mixin or kube-prometheus")
	dirFlag := flags.String("credentials-dir", "", "the `directory` for the credential's files (default: monitoring in the data directory)")
	lifetime := flags.Duration("valid-for", pki.DefaultLifetime, "how long the credential is valid")
	others := flags.StringSlice("target", nil, "the status port of a further running master or split unit, as `HOST:PORT` (repeatable)")
	stock := flags.StringSlice("stock", nil, "a stock program, as scheduler=`HOST:PORT` or controllers=HOST:PORT (repeatable)")
	command.RunE = func(command *cobra.Command, _ []string) error {
		if stacks := []string{forPrometheus, forMixin, forKubePrometheus}; !slices.Contains(stacks, *stack) {
			return usagef("--for cannot be %q%s", *stack, suggest.Among(*stack, stacks))
		}
		if *stack == forKubePrometheus && (flags.Changed("credentials-dir") || flags.Changed("valid-for")) {
			return usagef("kube-prometheus uses the token of its service account; leave out --credentials-dir and --valid-for")
		}
		if *lifetime <= 0 {
			return usagef("--valid-for must be above zero")
		}
		stockTargets, err := parseScrapeTargets(*others, *stock)
		if err != nil {
			return usageError{err}
		}
		dir, err := filepath.Abs(cmp.Or(*dirFlag, filepath.Join(string(a.dir), "monitoring")))
		if err != nil {
			return err
		}
		store, _, err := a.issuer(command)
		if err != nil {
			return err
		}
		targets, err := a.scrapeTargets(command.Context(), store, *others)
		if err != nil {
			return err
		}
		targets = append(targets, stockTargets...)
		if *stack == forKubePrometheus {
			return printKubePrometheus(command, store, targets)
		}
		tls, err := issueScrapeCredential(store, dir, *lifetime)
		if err != nil {
			return err
		}
		write := scrape.Config
		if *stack == forMixin {
			write = scrape.MixinConfig
		}
		config, err := write(targets, tls)
		if err != nil {
			return err
		}
		fmt.Fprintf(command.ErrOrStderr(), "The credential is in %s, for its owner alone. Prometheus must be able to read it at that path.\n", dir)
		_, err = command.OutOrStdout().Write(config)
		return err
	}
	return command
}

// parseScrapeTargets checks the values of both flags, and returns the stock targets.
func parseScrapeTargets(others, stock []string) (targets []scrape.Target, err error) {
	addresses := slices.Clone(others)
	for _, text := range stock {
		name, address, _ := strings.Cut(text, "=")
		if name != scheduler.Name && name != controllers.Name && !strings.HasPrefix(name, controllers.Name+"-") {
			return nil, fmt.Errorf("--stock: want NAME=HOST:PORT, where NAME is scheduler, controllers or a group's component, not %q", text)
		}
		addresses, targets = append(addresses, address), append(targets, scrape.Target{Address: address, Components: []string{name}, Stock: true})
	}
	for i, address := range addresses {
		host, port, err := net.SplitHostPort(address)
		if number, _ := strconv.ParseUint(port, 10, 32); err != nil || host == "" || strings.ContainsAny(host, "/@?# ") || number < 1 || number > math.MaxUint16 {
			return nil, fmt.Errorf("want a target as HOST:PORT, such as 10.0.0.7:8444, not %q", address)
		}
		if slices.Contains(addresses[:i], address) {
			return nil, fmt.Errorf("the target %s is named twice; keep one", address)
		}
	}
	return targets, nil
}

// scrapeTargets returns this process, and the others as they describe themselves.
func (a *app) scrapeTargets(ctx context.Context, store pki.Store, others []string) ([]scrape.Target, error) {
	report, err := a.client().Status(ctx)
	if err != nil {
		return nil, err
	}
	targets := []scrape.Target{{Address: report.StatusAddress}}
	for _, status := range report.Components {
		targets[0].Components = append(targets[0].Components, status.Name)
	}
	for _, address := range others {
		if address == report.StatusAddress {
			continue // so that one command line serves on each of several masters
		}
		target, err := scrape.Discover(ctx, address, statusTLS(store))
		if err != nil {
			return nil, fmt.Errorf("--target %s: %w; name the status port of a running process of this cluster, which this host can reach", address, err)
		}
		targets = append(targets, target)
	}
	return targets, nil
}

func statusTLS(store pki.Store) scrape.TLS {
	return scrape.TLS{CAFile: store.CACert(pki.ServingCA), ServerName: credentials.StatusName}
}

// printKubePrometheus prints the objects for targets, of which this process is the first.
func printKubePrometheus(command *cobra.Command, store pki.Store, targets []scrape.Target) error {
	// The control socket does not tell which stock ports are open.
	own, err := scrape.Discover(command.Context(), targets[0].Address, statusTLS(store))
	if err != nil {
		return fmt.Errorf("this master's status port, %s: %w; its --advertise-address must be one that this host and the pods can reach", own.Address, err)
	}
	targets[0] = own
	objects, err := scrape.KubePrometheus(targets, credentials.StatusName)
	if err == nil {
		_, err = command.OutOrStdout().Write(objects)
	}
	return err
}

func issueScrapeCredential(store pki.Store, dir string, lifetime time.Duration) (scrape.TLS, error) {
	// With certificate and key in one file, a running Prometheus never reads half of a renewal.
	pair := filepath.Join(dir, "prometheus.pem")
	tls := scrape.TLS{CAFile: filepath.Join(dir, "serving-ca.crt"), CertFile: pair, KeyFile: pair, ServerName: credentials.StatusName}
	ca, err := os.ReadFile(store.CACert(pki.ServingCA))
	if err != nil {
		return tls, err
	}
	if err := writeForDirOwner(tls.CAFile, ca); err != nil {
		return tls, fmt.Errorf("%w; choose another directory with --credentials-dir", err)
	}
	credential, err := store.Issue(pki.Leaf{Name: "prometheus", Authority: pki.ClientCA, User: scrapeUser, Groups: []string{user.MonitoringGroup}, Lifetime: lifetime})
	if err != nil {
		return tls, err
	}
	return tls, writeForDirOwner(pair, slices.Concat(credential.Cert, credential.Key))
}

// writeForDirOwner lets root renew a credential in Prometheus' own directory
// without locking Prometheus out of it.
func writeForDirOwner(path string, data []byte) error {
	if err := atomicfile.Write(path, data); err != nil || os.Geteuid() != 0 {
		return err
	}
	dir, err := os.Stat(filepath.Dir(path))
	if err != nil {
		return err
	}
	owner := dir.Sys().(*syscall.Stat_t)
	return os.Lchown(path, int(owner.Uid), int(owner.Gid))
}
