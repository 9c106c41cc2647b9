package split

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/master/master/internal/components/apiserver"
	"github.com/master/master/internal/components/builtin"
	"github.com/master/master/internal/kube/noproxy"
	"github.com/master/master/internal/kube/rbac"
	"github.com/master/master/internal/migration/units"
	"github.com/master/master/internal/pki"
	"github.com/master/master/internal/storage/datadir"
	"github.com/master/master/internal/storage/membership"
	"github.com/master/master/internal/upstream/flags"
	"github.com/master/master/internal/wiring"
	"github.com/master/master/pkg/config"
)

// nestingFlags name files that may name further files or sockets.
var nestingFlags = []string{
	"admission-control-config-file", "audit-webhook-config-file", "authentication-token-webhook-config-file", "authorization-config",
	"authorization-webhook-config-file", "egress-selector-config-file", "service-account-signing-endpoint", "tls-sni-cert-key",
}

// writeAPIServer adds the files of a unit that serves the same cluster from the same etcd.
func (u *unit) writeAPIServer() error {
	bind, err := u.placeAPIServer()
	if err != nil {
		return err
	}
	etcd, err := u.addEtcdCredentials()
	if err != nil {
		return err
	}
	cfg := u.spec.Config
	var own config.Args
	if arg, _ := cfg.APIServer.Args.Last("audit-log-path"); arg.Value != "" && arg.Value != "-" {
		own = flags.Defaults("audit-log-path", u.path("audit.log"))
		u.notes = append(u.notes, "the unit writes its audit log to "+u.path("audit.log")+", because it may write only in its own directory.")
	}
	for _, arg := range cfg.APIServer.Args.Only(nestingFlags...) {
		u.notes = append(u.notes, "the files that --"+arg.Name+" refers to are not copied. The unit's user must be able to read them on the unit's host; see --user.")
	}
	if u.spec.RunsTunnel() {
		u.notes = append(u.notes, "the tunnel works only in the master's own API server. Take tunnel out of the master's configuration, and give the unit's host a route to nodes and pods.")
	}
	u.grants = []rbac.Grant{apiserver.KubeletGrant()}
	if u.Stock {
		return u.writeStockAPIServer(bind, etcd, own)
	}
	return u.writeOurAPIServer(bind, etcd, own)
}

// placeAPIServer settles the unit's address and port, and returns the address to listen on.
func (u *unit) placeAPIServer() (bind string, err error) {
	here, err := u.chooseAddress()
	if err != nil {
		return "", err
	}
	cfg := u.spec.Config
	endpoint, err := url.Parse(u.spec.EndpointURL)
	if err != nil {
		return "", err
	}
	// Behind a load balancer the two API servers overlap, so on one host they need two ports.
	balanced := cfg.Endpoint != "" && (endpoint.Port() != strconv.Itoa(cfg.SecurePort) || !isOwnHost(endpoint.Hostname()))
	if here && balanced {
		u.Port = cmp.Or(u.Port, cfg.SecurePort+1)
	}
	u.Port = cmp.Or(u.Port, cfg.SecurePort)
	u.record.URL = wiring.HTTPSURL(u.Address, u.Port)
	if !u.takesMastersPort() && (cfg.Endpoint == "" || u.spec.EndpointURL == u.spec.AdvertisedURL) {
		return "", fmt.Errorf("nodes and kubeconfigs know the cluster as %s, which would not lead to a unit at %s; "+
			"set endpoint to a load balancer or a name first, or leave out --address and --port", u.spec.EndpointURL, u.record.URL)
	}
	if here {
		return cfg.BindAddress, nil
	}
	return u.bindAddress(), nil
}

// takesMastersPort reports whether an API server's unit can listen only once the master's has stopped.
func (u *unit) takesMastersPort() bool { return u.record.URL == u.spec.AdvertisedURL }

// addEtcdCredentials returns how the unit reaches etcd, with paths in the unit's directory.
func (u *unit) addEtcdCredentials() (datadir.EtcdClient, error) {
	etcd := u.spec.EtcdClient()
	switch {
	case u.etcdURL != "":
		etcd.Servers = []string{u.etcdURL}
	case u.spec.RunsEtcd():
		u.record.GatewayURL = u.spec.GatewayURL()
		etcd.Servers = []string{u.record.GatewayURL}
		u.notes = append(u.notes, "the unit reaches etcd through the master, at "+u.record.GatewayURL+", so it fails requests while the master restarts.")
	case !u.spec.UsesEtcdUnit():
		var errs [3]error
		for i, file := range []*string{&etcd.CAFile, &etcd.CertFile, &etcd.KeyFile} {
			*file, errs[i] = u.takeFile(*file)
		}
		return etcd, errors.Join(errs[:]...)
	}
	pair := u.issue("etcd-client.pem", membership.ClientLeaf())
	ca, err := u.addCA("etcd-ca.crt", pki.EtcdCA)
	return datadir.EtcdClient{Servers: etcd.Servers, CAFile: ca, CertFile: pair, KeyFile: pair}, err
}

func (u *unit) writeStockAPIServer(bind string, etcd datadir.EtcdClient, own config.Args) error {
	u.name("kube-apiserver")
	stock, err := u.plan.Builtin.Stock(builtin.StockRequest{Files: u.files, Replaced: apiserver.EtcdClientFlags, Issue: func(leaf pki.Leaf) string {
		if len(leaf.Hosts) > 0 {
			leaf.Hosts = append(slices.Clone(leaf.Hosts), u.Address)
		}
		return u.issue(leaf.Name+".pem", leaf)
	}})
	if err != nil {
		return err
	}
	own = slices.DeleteFunc(slices.Concat(own, flags.Defaults(
		"bind-address", bind, "advertise-address", u.Address, "secure-port", strconv.Itoa(u.Port),
		"etcd-servers", strings.Join(etcd.Servers, ","), "etcd-cafile", etcd.CAFile, "etcd-certfile", etcd.CertFile, "etcd-keyfile", etcd.KeyFile,
	)), func(arg config.Arg) bool { return arg.Value == "" })
	stock.Flags = slices.Concat(stock.Flags.Override(own), u.processFlags())
	direct := u.spec.Destinations().Inside
	for _, server := range etcd.Servers {
		direct = append(direct, noproxy.Entry(server))
	}
	return u.addStockService(stock, direct...)
}

// writeOurAPIServer makes the unit a master of its own, with the same keys and an external etcd.
func (u *unit) writeOurAPIServer(bind string, etcd datadir.EtcdClient, own config.Args) error {
	u.name("master-apiserver")
	cfg, err := u.config("serviceCIDRs", "podCIDRs", "clusterDomain", "leaderElection", "certificates")
	if err != nil {
		return err
	}
	cfg.BindAddress, cfg.AdvertiseAddress, cfg.SecurePort = bind, u.Address, u.Port
	cfg.TLSSANs = slices.Compact(slices.Sorted(slices.Values(u.spec.Hosts)))
	cfg.APIServer.Args = cfg.APIServer.Args.Override(own).Override(u.spec.Globals.Without("feature-gates"))
	cfg.Etcd.Servers, cfg.Etcd.CAFile, cfg.Etcd.CertFile, cfg.Etcd.KeyFile = etcd.Servers, config.Path(etcd.CAFile), config.Path(etcd.CertFile), config.Path(etcd.KeyFile)
	roots, err := u.spec.PKI().ReadRoots()
	if err != nil {
		return err
	}
	for name, content := range roots {
		u.files.Add(filepath.Join(datadir.Dir(units.DataDir).PKI(), name), content)
	}
	u.notes = append(u.notes, "the unit has a copy of all of the cluster's keys, from which it renews its own certificates. Guard it as you guard the master.")
	return u.addMasterService(cfg)
}
