package adopt

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"time"

	etcdversion "go.etcd.io/etcd/api/v3/version"
	utilversion "k8s.io/apimachinery/pkg/util/version"

	"github.com/master/master/internal/components/apiserver"
	"github.com/master/master/internal/storage/datastore"
)

// dialTimeout bounds the wait for a host that has been switched off.
const dialTimeout = 2 * time.Second

// findData decides between etcd's directory, a snapshot and an external etcd, and opens the data.
func (p *Plan) findData(ctx context.Context) error {
	api := p.pods.apiserver
	servers := api.list("etcd-servers")
	if len(servers) == 0 {
		return fmt.Errorf("%s has no --etcd-servers, which kubeadm always sets; put it back", api.file)
	}
	if p.pods.etcd != nil && !slices.ContainsFunc(servers, p.pods.etcd.servesAt) {
		p.note("%s is not adopted, because the API server uses another etcd.", p.pods.etcd.file)
		p.pods.etcd = nil
	}
	etcd := p.pods.etcd
	switch {
	case etcd == nil && p.EtcdSnapshot == "":
		return p.checkExternal(ctx, servers)
	case etcd == nil:
		p.source = &datastore.Source{Snapshot: p.EtcdSnapshot}
		if server, found := firstToAnswer(ctx, servers); found {
			p.Running = fmt.Errorf("etcd is still running at %s, and the snapshot would lack its later writes; "+
				"leave out --etcd-snapshot to keep using that etcd, or stop the API servers, save a new snapshot and stop etcd", server)
		}
	default:
		p.source = &datastore.Source{Snapshot: p.EtcdSnapshot, DataDir: etcd.value("data-dir"), WALDir: etcd.value("wal-dir")}
		if p.EtcdSnapshot != "" {
			// The directory may be lost or damaged, so all that matters about it is whether etcd runs.
			if own, err := p.etcdDirectory().Open(); err == nil {
				own.Close()
			} else {
				p.recordIfRunning(err)
			}
		}
	}
	return p.openData(ctx)
}

// etcdDirectory is the data of kubeadm's own etcd, even if a snapshot is adopted instead.
func (p *Plan) etcdDirectory() datastore.Source {
	return datastore.Source{DataDir: p.source.DataDir, WALDir: p.source.WALDir}
}

// servesAt reports whether an etcd's manifest gives it a client URL.
func (s *staticPod) servesAt(server string) bool {
	wanted, own := parseURL(server), slices.Concat(s.list("listen-client-urls"), s.list("advertise-client-urls"))
	if len(own) == 0 {
		own = []string{"http://localhost:2379"} // etcd's default
	}
	return slices.ContainsFunc(own, func(address string) bool {
		return parseURL(address).Host == wanted.Host || parseURL(address).Port() == wanted.Port() && isLoopback(wanted.Hostname())
	})
}

// checkExternal refuses kubeadm's own etcd whose manifest has been moved elsewhere, which
// would otherwise pass for an external one.
func (p *Plan) checkExternal(ctx context.Context, servers []string) error {
	_, err := os.Stat(filepath.Join(filepath.Dir(p.pods.apiserver.value("etcd-cafile")), "server.key"))
	if err != nil || len(servers) > 1 || !isLoopback(parseURL(servers[0]).Hostname()) {
		return nil
	}
	if _, found := firstToAnswer(ctx, servers); found {
		return nil
	}
	return fmt.Errorf("etcd.yaml is not among the manifests, and no etcd answers at %s; put etcd.yaml in %s, or start your external etcd",
		servers[0], filepath.Join(p.KubeadmDir, stoppedManifests))
}

// recordIfRunning reports whether err means that etcd is running.
func (p *Plan) recordIfRunning(err error) bool {
	running := errors.Is(err, datastore.ErrRunning)
	if running {
		p.Running = fmt.Errorf("%w; stop the control plane first:\n\n%s", err, indent(p.stopCommands()))
	}
	return running
}

func (p *Plan) openData(ctx context.Context) (err error) {
	p.data, err = p.source.Open()
	switch {
	case p.recordIfRunning(err):
		return nil
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("%w; run this as root", err)
	case err != nil:
		return fmt.Errorf("etcd's data cannot be read: %w; name a file from `etcdctl snapshot save` with --etcd-snapshot", err)
	}
	if err := errors.Join(p.checkEtcdVersion(), p.checkDataIsTheClusters()); err != nil {
		return err
	}
	if p.Running == nil {
		p.Running = p.checkMembersAreStopped(ctx)
	}
	return nil
}

// checkEtcdVersion follows etcd's own rule, that an upgrade is by one minor version.
func (p *Plan) checkEtcdVersion() error {
	own := utilversion.MustParseGeneric(etcdversion.Version)
	old, err := utilversion.ParseGeneric(p.data.Version)
	if err != nil || old.Major() == own.Major() && (old.Minor() == own.Minor() || old.Minor()+1 == own.Minor()) {
		return nil
	}
	return fmt.Errorf("%s is from etcd %d.%d, and this master adopts only %d.%d and %[4]d.%[6]d; upgrade etcd or master, whichever is older",
		p.data.Database(), old.Major(), old.Minor(), own.Major(), own.Minor()-1, own.Minor())
}

func (p *Plan) etcdPrefix() string {
	return path.Join("/", cmp.Or(p.pods.apiserver.value("etcd-prefix"), apiserver.DefaultEtcdPrefix))
}

// checkDataIsTheClusters catches the wrong snapshot. An API server publishes its client CA in a ConfigMap.
func (p *Plan) checkDataIsTheClusters() error {
	const remedy = "name this cluster's latest snapshot with --etcd-snapshot"
	if _, found, err := p.data.Newest(p.etcdPrefix()); err != nil || !found {
		return cmp.Or(err, fmt.Errorf("%s holds nothing under %s; %s", p.data.Database(), p.etcdPrefix(), remedy))
	}
	published, _, err := p.data.Newest(path.Join(p.etcdPrefix(), "configmaps/kube-system/extension-apiserver-authentication"))
	// An encrypted ConfigMap shows no certificate. One line of the CA's signature is enough to
	// recognise it, and is spelled the same in every storage encoding.
	lines := bytes.Split(p.keys.cluster.certPEM, []byte("\n"))
	if bytes.Contains(published, []byte("BEGIN CERTIFICATE")) && !bytes.Contains(published, lines[len(lines)-4]) {
		return fmt.Errorf("%s is from a cluster with another CA than the one in %s; %s", p.data.Database(), p.KubeadmDir, remedy)
	}
	return err
}

// checkMembersAreStopped keeps a cluster from being split in two. The other members could
// go on without this one, and so could a master that has been adopted already.
func (p *Plan) checkMembersAreStopped(ctx context.Context) error {
	var peers, apiServers []string
	for _, member := range p.data.Members {
		for _, peer := range member.PeerURLs {
			peers = append(peers, peer)
			apiServers = append(apiServers, "https://"+net.JoinHostPort(parseURL(peer).Hostname(), strconv.Itoa(p.config.SecurePort)))
		}
	}
	if peer, found := firstToAnswer(ctx, peers); found {
		return fmt.Errorf("etcd is still running at %s; stop the control plane on every host first. If master runs there, %s", peer, joinInstead)
	}
	if len(p.data.Members) > 1 {
		if server, found := firstToAnswer(ctx, apiServers); found {
			return fmt.Errorf("an API server is still running at %s; stop the control plane on every host first. If master runs there, %s", server, joinInstead)
		}
	}
	return nil
}

const joinInstead = "do not adopt this host too, but join it with `master member invite`"

// firstToAnswer returns the first of the URLs whose port accepts a connection.
func firstToAnswer(ctx context.Context, urls []string) (string, bool) {
	answered := make([]bool, len(urls))
	var dials sync.WaitGroup
	for i, address := range urls {
		dials.Go(func() {
			connection, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, "tcp", parseURL(address).Host)
			if answered[i] = err == nil; answered[i] {
				connection.Close()
			}
		})
	}
	dials.Wait()
	if i := slices.Index(answered, true); i >= 0 {
		return urls[i], true
	}
	return "", false
}

// parseURL returns an empty URL for a malformed one, which matches nothing and never answers.
func parseURL(text string) *url.URL {
	parsed, _ := url.Parse(text)
	return cmp.Or(parsed, &url.URL{})
}

func isLoopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }
