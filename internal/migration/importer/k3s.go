package importer

import (
	"maps"
	"net/netip"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/master/master/internal/components/nodeloadbalancer"
	"github.com/master/master/internal/components/tunnel"
	"github.com/master/master/internal/nodes"
	"github.com/master/master/pkg/config"
)

// k3sOmissions says, by the beginning of a key, what takes its place. No value is ever
// quoted, because several of these are secrets.
var k3sOmissions = []struct {
	reason   string
	prefixes []string
}{
	{"nodes join with `master token create`, and masters with `master member invite`", []string{"token", "agent-token", "server"}},
	{"this configures the node, and master runs none; set it on the kubelet or the container runtime", []string{
		"node-", "with-node-id", "kubelet-arg", "resolv-conf", "protect-kernel-defaults", "selinux", "docker", "container-runtime-endpoint",
		"default-runtime", "snapshotter", "pause-image", "private-registry", "image-",
	}},
	{"to change a built-in add-on, replace its objects in addons.manifests", []string{
		"flannel-", "kube-proxy-arg", "default-local-storage-path", "system-default-registry",
	}},
	{"master writes admin.kubeconfig in its data directory, and `master kubeconfig` prints others", []string{"write-kubeconfig"}},
	{"pass --data-dir to `master start`, with a directory of master's own", []string{"data-dir"}},
	{"upload snapshots with snapshots.command", []string{"etcd-s3"}},
	{"master takes snapshots at an interval; set snapshots.interval", []string{"etcd-snapshot-schedule-cron"}},
	{"master's status port serves etcd's metrics, at /metrics/etcd", []string{"etcd-expose-metrics"}},
}

// convert reads the settings of `k3s server`. Where k3s's defaults differ from master's, it keeps k3s's.
func (k *k3sSource) convert() {
	ipv6 := k.addresses()
	addons, with, without := k.components()
	k.defaults = func() *config.Config {
		cfg := config.Default()
		cfg.BindAddress, cfg.PodCIDRs, cfg.ServiceCIDRs = "0.0.0.0", []string{"10.42.0.0/16"}, []string{"10.43.0.0/16"}
		if ipv6 {
			cfg.BindAddress, cfg.PodCIDRs, cfg.ServiceCIDRs = "::", []string{"fd00:42::/56"}, []string{"fd00:43::/112"}
		}
		cfg.SetOrigin("bindAddress", "k3s's default")
		cfg.Addons.Builtin, cfg.With, cfg.Without = addons, with, without
		return cfg
	}
	k.networks()
	k.datastore()
	carry(k.source, "v", "logging.verbosity", func(cfg *config.Config, level int) { cfg.Logging.Verbosity = level })
	k.args("kube-apiserver-arg", apiserverArgs)
	k.args("kube-controller-manager-arg", controllersArgs)
	k.args("kube-controller-arg", controllersArgs)
	k.args("kube-scheduler-arg", schedulerArgs)
	k.args("etcd-arg", etcdArgs)
	for _, omission := range k3sOmissions {
		for _, key := range k.keys {
			if !k.seen[key] && slices.ContainsFunc(omission.prefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) }) {
				k.refuse(key, omission.reason)
			}
		}
	}
}

// addresses reports whether the node's first address is of IPv6, which changes k3s's defaults.
func (k *k3sSource) addresses() (ipv6 bool) {
	carry(k.source, "bind-address", "bindAddress", func(cfg *config.Config, ip string) { cfg.BindAddress = ip })
	carry(k.source, "https-listen-port", "securePort", func(cfg *config.Config, port int) { cfg.SecurePort = port })

	// k3s advertises the first address of these three keys.
	given, external, internal := k.words("advertise-address"), k.words("node-external-ip"), k.words("node-ip")
	if len(given) > 1 {
		given = given[len(given)-1:]
	}
	if all := slices.Concat(given, external, internal); len(all) > 0 {
		k.carryWords(all[:1], "advertiseAddress", func(cfg *config.Config, ips []string) { cfg.AdvertiseAddress = ips[0] })
	}
	for _, ips := range [][]word{external, internal} {
		if len(ips) > 0 {
			k.omit(ips[0].place, "master runs no node, and only advertises an address; give the node's addresses to its kubelet")
		}
	}

	// Each name is checked alone, so that a bad one does not cost the others.
	names := slices.DeleteFunc(k.words("tls-san"), func(name word) bool {
		alone := config.Default()
		alone.TLSSANs = []string{name.text}
		alone.SetOrigin("tlsSANs", name.place)
		err := alone.Validate()
		if err != nil {
			k.omitted = append(k.omitted, err.Error())
		}
		return err != nil
	})
	k.carryWords(names, "tlsSANs", func(cfg *config.Config, names []string) { cfg.TLSSANs = names })
	return len(internal) > 0 && strings.Contains(internal[0].text, ":")
}

func (k *k3sSource) networks() {
	k.carryWords(k.words("cluster-cidr"), "podCIDRs", func(cfg *config.Config, ranges []string) { cfg.PodCIDRs = ranges })
	k.carryWords(k.words("service-cidr"), "serviceCIDRs", func(cfg *config.Config, ranges []string) { cfg.ServiceCIDRs = ranges })
	carry(k.source, "cluster-domain", "clusterDomain", func(cfg *config.Config, domain string) { cfg.ClusterDomain = domain })
	k.carryFlag("service-node-port-range", "service-node-port-range", apiserverArgs)

	var dns netip.Addr
	if services, err := netip.ParsePrefix(k.build(k.settings).ServiceCIDRs[0]); err == nil {
		dns, _ = nodes.DNSAddress(services) // validation reports a range that is too small
	}
	for _, address := range k.words("cluster-dns") {
		if address.text != dns.String() {
			k.omit(address.place, "the DNS Service has the tenth address of the first range of Services")
		}
	}
}

// components returns the add-ons and the components that stand for what k3s would run.
func (k *k3sSource) components() (addons, with, without []string) {
	// The value is master's add-on of the same purpose, if there is one.
	packaged := map[string]string{
		"coredns": "coredns", "metrics-server": "metrics-server", "local-storage": "local-storage", "servicelb": "", "traefik": "", "runtimes": "", "ccm": "",
	}
	enabled := maps.Clone(packaged)
	for _, name := range k.words("disable") {
		if _, known := packaged[name.text]; !known {
			k.omit(name.place+" "+name.text, "this is not one of k3s's packaged components, and master applies none of k3s's manifests")
		}
		delete(enabled, name.text)
	}
	addons = slices.DeleteFunc(slices.Sorted(maps.Values(enabled)), func(name string) bool { return name == "" })
	if !k.isOn("disable-kube-proxy") {
		addons = append(addons, "kube-proxy")
	}
	if k.text("flannel-backend") != "none" {
		addons = append(addons, "flannel")
	}
	k.refuse("flannel-backend", "the built-in flannel uses VXLAN, and encrypts nothing", "", "none", "vxlan")
	if _, found := enabled["servicelb"]; found {
		with = append(with, nodeloadbalancer.Name)
	}
	if mode := k.text("egress-selector-mode"); mode != "" && mode != "disabled" {
		with = append(with, tunnel.Name)
	}
	if k.isOn("disable-controller-manager") {
		without = append(without, "controllers")
	}
	if k.isOn("disable-scheduler") {
		without = append(without, "scheduler")
	}
	for _, key := range []string{"disable-apiserver", "disable-etcd"} {
		if k.isOn(key) {
			k.refuse(key, "the result runs both etcd and the API server; move one away later with `master split`")
		}
	}

	_, traefik := enabled["traefik"]
	for _, lost := range []struct {
		runs         bool
		name, reason string
	}{
		{!k.isOn("disable-agent"), "the agent", "master runs no kubelet; join its host with `master token create --print-join-command`"},
		{traefik, "Traefik", "master has no ingress controller; install one, for example with Helm"},
		{!k.isOn("disable-network-policy"), "the network policy controller", "nothing enforces NetworkPolicies until you install a pod network that does"},
		{!k.isOn("disable-helm-controller"), "the Helm controller", "install charts with helm, or put the output of `helm template` in addons.manifests"},
	} {
		if lost.runs {
			k.omit(k.file+": "+lost.name+", which k3s runs by default", lost.reason)
		}
	}
	// On or off, k3s's own cloud controller serves only its agents and servicelb.
	k.isOn("disable-cloud-controller")
	return addons, with, without
}

func (k *k3sSource) datastore() {
	// master always starts its embedded etcd as a cluster of one, and always encrypts Secrets.
	k.isOn("cluster-init")
	if !k.isOn("secrets-encryption") {
		k.refuse("secrets-encryption", "master always encrypts Secrets")
	}

	if endpoint := k.text("datastore-endpoint"); endpoint != "" && !strings.HasPrefix(endpoint, "http://") && !strings.HasPrefix(endpoint, "https://") {
		for _, key := range []string{"datastore-endpoint", "datastore-cafile", "datastore-certfile", "datastore-keyfile"} {
			k.refuse(key, "master speaks only to etcd, and the result uses the embedded one; for a database, run kine and name it in etcd.servers")
		}
	} else {
		carry(k.source, "datastore-endpoint", "etcd.servers", func(cfg *config.Config, list string) { cfg.Etcd.Servers = commaList(list) })
		k.etcdFiles("datastore-cafile", "datastore-certfile", "datastore-keyfile")
	}

	// Validation refuses these beside an external etcd by the origin of their section.
	carry(k.source, "etcd-snapshot-retention", "snapshots", func(cfg *config.Config, count int) { cfg.Snapshots.Keep = count })
	k.carryFile("etcd-snapshot-dir", "snapshots", func(cfg *config.Config) *config.Path { return &cfg.Snapshots.Directory })
	if key := "etcd-disable-snapshots"; k.isOn(key) {
		carry(k.source, key, "snapshots", func(cfg *config.Config, _ string) { cfg.Snapshots.Interval = 0 })
	}
}

// carryWords sets master's field from a list, unless that is empty.
func (k *k3sSource) carryWords(words []word, field string, set func(*config.Config, []string)) {
	if len(words) == 0 {
		return
	}
	texts := make([]string, len(words))
	for i, w := range words {
		texts[i] = w.text
	}
	k.addField(words[len(words)-1].place, field, func(cfg *config.Config) { set(cfg, texts) })
}

// args reads a list of NAME=VALUE. k3s does not split these at commas.
func (k *k3sSource) args(key string, target argsOf) {
	k.each(key, func(from source, node *yaml.Node) {
		arg, err := config.ParseArg(node.Value, "")
		if err != nil {
			// The error would quote the text, which may hold a secret.
			k.omit(from.place(node, key), "want NAME=VALUE")
			return
		}
		// With NAME+= and NAME-=, k3s adds to its own value of a flag. master does so only for these.
		name := strings.TrimRight(arg.Name, "+-")
		if name != arg.Name && !slices.Contains([]string{"feature-gates", "enable-admission-plugins", "service-account-key-file"}, name) {
			k.omit(from.place(node, key+"."+name), "this adds to k3s's own value, but would replace master's; give the whole value in args")
			return
		}
		from.carryValues(key, name, yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: arg.Value, Line: node.Line}, target)
	})
}
