package split

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/master/master/internal/components/builtin"
	"github.com/master/master/internal/components/etcd"
	"github.com/master/master/internal/migration/units"
	"github.com/master/master/internal/pki"
	"github.com/master/master/internal/storage/datadir"
	"github.com/master/master/internal/storage/membership"
	"github.com/master/master/internal/upstream/flags"
	"github.com/master/master/internal/wiring"
	"github.com/master/master/pkg/config"
)

const (
	etcdPort = 2379
	// etcdPortOffset puts a unit's ports above the master's peer port, when they share a host.
	etcdPortOffset = 9
)

// etcdAddressFlags are the master's own listeners, which a unit cannot take over while both run.
var etcdAddressFlags = []string{
	"listen-client-urls", "listen-client-http-urls", "listen-metrics-urls", "advertise-client-urls",
	"cert-file", "key-file", "trusted-ca-file", "client-cert-auth",
}

func (u *unit) checkEtcdIsEmbedded() error {
	recorded, err := u.running.Units().List()
	switch earlier := recorded.Of(etcd.Name); {
	case u.running.UsesEtcdUnit():
		return fmt.Errorf("etcd runs in the unit %s already; to move it again, fold it back and retire that unit first", earlier[0])
	case !u.running.RunsEtcd():
		return errors.New("this master uses an external etcd, so it has none to split")
	case len(earlier) > 0:
		return fmt.Errorf("etcd has the unit %s already; use that one, or run `master retire %s` first", earlier[0], earlier[0].Name)
	}
	return err
}

// writeEtcd adds the files of a unit that joins the embedded etcd as a second member.
func (u *unit) writeEtcd() error {
	here, err := u.chooseAddress()
	if err != nil {
		return err
	}
	if here {
		u.Port = cmp.Or(u.Port, int(u.spec.Peer.Advertise.Port())+etcdPortOffset)
	}
	u.Port = cmp.Or(u.Port, etcdPort)
	u.record.URL, u.record.PeerURL = wiring.HTTPSURL(u.Address, u.Port), wiring.HTTPSURL(u.Address, u.Port+1)
	if slices.Contains([]string{u.record.URL, u.record.PeerURL}, u.spec.Peer.URL()) {
		return fmt.Errorf("the unit would listen on ports %d and %d, and the master's etcd needs one of them; choose another --port", u.Port, u.Port+1)
	}
	if dropped := u.spec.Config.Etcd.Args.Only(etcdAddressFlags...); len(dropped) > 0 {
		u.notes = append(u.notes, fmt.Sprintf("the unit serves only at %s, so it does not get the listeners in etcd.args, such as --%s.", u.record.URL, dropped[0].Name))
	}

	// The unit that runs master finds its certificates where any master has them.
	store := pki.Store(datadir.Dir(units.DataDir).PKI())
	if u.name("master-etcd"); u.Stock {
		store = ""
		u.name("kube-etcd") // distributions have a service named etcd
	}
	pair := u.issue(store.LeafFile(membership.PeerLeafName), membership.PeerLeaf(u.Address))
	ca, err := u.addCA(store.CACert(pki.EtcdCA), pki.EtcdCA)
	if err != nil {
		return err
	}
	serving := flags.Defaults(
		"listen-client-urls", u.record.URL, "advertise-client-urls", u.record.URL,
		"cert-file", pair, "key-file", pair, "trusted-ca-file", ca, "client-cert-auth", "true")
	members := membership.LocalName(u.spec.Dir) + "=" + u.spec.Peer.URL() + "," + u.record.Name + "=" + u.record.PeerURL
	if !u.Stock {
		return u.writeOurEtcd(serving, members)
	}

	stock, err := u.plan.Builtin.Stock(builtin.StockRequest{})
	if err != nil {
		return err
	}
	if stock.Flags, err = flags.MoveFiles(stock.Flags.Without(etcdAddressFlags...), u.files.Copy); err != nil {
		return err
	}
	stock.Flags = stock.Flags.Override(slices.Concat(serving, flags.Defaults(
		"name", u.record.Name, "data-dir", u.path(units.DataDir),
		"listen-peer-urls", u.record.PeerURL, "initial-advertise-peer-urls", u.record.PeerURL,
		// An etcd that has lost its data then fails, and does not begin an empty cluster.
		"initial-cluster", members, "initial-cluster-state", "existing",
		"peer-cert-file", pair, "peer-key-file", pair, "peer-trusted-ca-file", ca, "peer-client-cert-auth", "true",
		// A host with several addresses may dial from any of them.
		"peer-skip-client-san-verification", "true")))
	return u.addStockService(stock, "*")
}

func (u *unit) writeOurEtcd(serving config.Args, members string) error {
	cfg, err := u.config()
	if err != nil {
		return err
	}
	cfg.Endpoint, cfg.FeatureGates, cfg.BindAddress = "", nil, u.Address
	cfg.Etcd.PeerPort, cfg.Etcd.ClientPort, cfg.Etcd.Args = u.Port+1, 0, cfg.Etcd.Args.Override(serving)
	// The master goes on taking the snapshots, because only it has the keys that they need.
	cfg.Snapshots.Interval = 0
	// The unit still takes its own before an upgrade and for a rescue.
	cfg.Snapshots.Recipients = u.spec.Config.Snapshots.Recipients
	useStatusCredentials(cfg)
	metadata, err := json.Marshal(datadir.Metadata{
		Format: datadir.Format, EtcdMember: u.record.Name, Membership: datadir.Membership{Clustered: true, Unit: true, InitialCluster: members},
	})
	if err != nil {
		return err
	}
	u.files.Add(datadir.Dir(units.DataDir).MetadataFile(), metadata)
	return errors.Join(u.addStatusCredentials(), u.addMasterService(cfg))
}
