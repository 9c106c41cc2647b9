package etcd

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	etcdflags "go.etcd.io/etcd/pkg/v3/flags"
	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/master/master/internal/components/builtin"
	"github.com/master/master/internal/storage/datastore"
	"github.com/master/master/internal/storage/membership"
	"github.com/master/master/internal/upstream/flags"
	"github.com/master/master/pkg/config"
)

// reserved holds the prefixes of the flags that only master may set, with the reason.
var reserved = []struct {
	prefixes []string
	why      string
}{
	{[]string{"data-dir", "wal-dir", "name"}, "the data directory decides it; use --data-dir"},
	{[]string{"log", "enable-log-rotation"}, "etcd logs through master; use -v and --log-format"},
	{
		[]string{"initial-cluster", "initial-advertise-peer-urls", "listen-peer-urls", "peer-", "discovery", "force-new-cluster"},
		"master manages the members of its etcd; see `master member` and --peer-port, or to manage them yourself, use --etcd-servers",
	},
}

// flags returns etcd's final flags.
func (s *server) flags() config.Args { return s.flagsOf(s.membership().Clustered) }

func (s *server) flagsOf(clustered bool) config.Args {
	heartbeat := "100"
	// etcd needs five heartbeats in an election timeout, and a single member's may be as short as 100 ms.
	if !clustered && len(s.Args.Only("election-timeout")) > 0 {
		heartbeat = "20"
	}
	defaults := flags.Defaults(
		"name", membership.LocalName(s.Dir),
		"data-dir", s.Dir.Etcd(),
		"heartbeat-interval", heartbeat,
		"election-timeout", "1000",
		// This lets the API server's watch cache serve consistent reads promptly.
		"watch-progress-notify-interval", "5s",
	)
	if s.defersRenewals(clustered) {
		defaults = append(defaults, flags.Defaults("backend-batch-interval", slowCommits)...)
	}
	return defaults.Override(s.Args)
}

// defersRenewals reports whether a committer decides when the database is written. One of
// several members cannot have one, because it does not see the requests that the others get.
func (s *server) defersRenewals(clustered bool) bool {
	return !clustered && len(s.Args.Only("backend-batch-interval")) == 0
}

// AllowsManyStreams reports whether one connection can carry a watch for every resource.
func AllowsManyStreams(settings config.Etcd) bool {
	return len(settings.Args.Only("max-concurrent-streams")) == 0
}

// stock describes an etcd with this one's settings. The caller adds its name, its
// directory and its addresses.
func (s *server) stock(builtin.StockRequest) (builtin.Stock, error) {
	return builtin.Stock{Program: "etcd", Flags: s.flagsOf(true), Lost: []string{
		"defragmentation, the clearing of a full database's alarm, and the refusal of writes before the disk is full",
		"the checks that stop writes when etcd's files are lost",
	}}, nil
}

// verify reports the mistakes in the flags.
func (s *server) verify(context.Context) error {
	_, err := s.configure(zap.NewNop(), "etcd.sock")
	return err
}

func (s *server) configure(log *zap.Logger, socket string) (*embed.Config, error) {
	for _, group := range reserved {
		refused := slices.DeleteFunc(slices.Clone(s.Args), func(arg config.Arg) bool {
			return !slices.ContainsFunc(group.prefixes, func(prefix string) bool { return strings.HasPrefix(arg.Name, prefix) })
		})
		if err := flags.Refuse(refused, group.why); err != nil {
			return nil, err
		}
	}
	args := s.flags()
	cfg, set := embed.NewConfig(), flag.NewFlagSet("etcd", flag.ContinueOnError)
	err := flags.Serially(func() error {
		cfg.AddFlags(set)
		adapter := pflag.NewFlagSet("etcd", pflag.ContinueOnError)
		adapter.AddGoFlagSet(set)
		return errors.Join(flags.Set(adapter, args), limits.Check(adapter, args))
	})
	if err := errors.Join(err, flags.CheckFiles(s.Args)); err != nil {
		return nil, err
	}
	s.readBack(cfg, set)

	// Only the directory's owner can reach this socket, and no port is opened
	// unless the user asks for one.
	own := url.URL{Scheme: "unix", Path: socket}
	cfg.ListenClientUrls = append(cfg.ListenClientUrls, own)
	cfg.ListenPeerUrls, cfg.AdvertisePeerUrls = nil, []url.URL{datastore.SinglePeerURL}
	cfg.InitialCluster = cfg.InitialClusterFromName(cfg.Name)
	if member := s.membership(); member.Clustered {
		s.configurePeer(cfg, member)
	}
	// Make etcd's panics fatal. A recovered panic would leave the database locked by an etcd
	// that cannot be closed.
	cfg.ZapLoggerBuilder = embed.NewZapLoggerBuilder(log.WithOptions(zap.WithPanicHook(zapcore.WriteThenFatal)))
	if err := load(cfg, args); err != nil {
		return nil, err
	}
	if err := cfg.Validate(); err != nil {
		return nil, fmt.Errorf("etcd's flags: %w", flags.BlameMentioned(args, err))
	}
	return cfg, nil
}

// readBack copies the flags that AddFlags does not bind to a field.
func (s *server) readBack(cfg *embed.Config, set *flag.FlagSet) {
	for _, arg := range s.flags() {
		cfg.FlagsExplicitlySet[arg.Name] = true
	}
	cfg.ListenClientUrls = nil
	if cfg.FlagsExplicitlySet["listen-client-urls"] {
		cfg.ListenClientUrls = etcdflags.UniqueURLsFromFlag(set, "listen-client-urls")
	}
	cfg.ListenClientHttpUrls = etcdflags.UniqueURLsFromFlag(set, "listen-client-http-urls")
	cfg.AdvertiseClientUrls = etcdflags.UniqueURLsFromFlag(set, "advertise-client-urls")
	cfg.ListenMetricsUrls = etcdflags.UniqueURLsFromFlag(set, "listen-metrics-urls")
	cfg.CORS = etcdflags.UniqueURLsMapFromFlag(set, "cors")
	cfg.HostWhitelist = etcdflags.UniqueStringsMapFromFlag(set, "host-whitelist")
	cfg.ClientTLSInfo.AllowedHostnames = etcdflags.StringsFromFlag(set, "client-cert-allowed-hostname")
	cfg.CipherSuites = etcdflags.StringsFromFlag(set, "cipher-suites")
	cfg.MaxConcurrentStreams = etcdflags.Uint32FromFlag(set, "max-concurrent-streams")
}
