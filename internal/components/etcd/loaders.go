package etcd

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/tlsutil"
	"go.etcd.io/etcd/server/v3/auth"
	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"

	"github.com/master/master/internal/files/userfile"
	"github.com/master/master/internal/upstream/flags"
	"github.com/master/master/pkg/config"
)

var limits = flags.Limits{
	Signed:   []string{"quota-backend-bytes", "grpc-keepalive-*", "watch-progress-notify-interval"},
	Positive: []string{"max-request-bytes", "max-txn-ops"},
	// etcd maps its whole quota into memory, and multiplies the heartbeat before it checks it.
	Max: map[string]int64{"quota-backend-bytes": 16 << 40, "heartbeat-interval": 50_000},
}

// load reports the mistakes that etcd finds only while it starts, where some of them
// end the process.
func load(cfg *embed.Config, args config.Args) error {
	_, badMinVersion := tlsutil.GetTLSVersion(cfg.TlsMinVersion)
	_, badMaxVersion := tlsutil.GetTLSVersion(cfg.TlsMaxVersion)
	_, badCiphers := tlsutil.GetCipherSuites(cfg.CipherSuites)
	return errors.Join(
		flags.Blame(badMinVersion, args, "tls-min-version"),
		flags.Blame(badMaxVersion, args, "tls-max-version"),
		flags.Blame(badCiphers, args, "cipher-suites"),
		flags.Blame(checkRetention(cfg.AutoCompactionRetention), args, "auto-compaction-retention"),
		flags.Blame(loadAuthToken(cfg.AuthToken), args, "auth-token"),
		flags.Blame(loadClientTLS(cfg), args, "listen-client-urls", "listen-client-http-urls", "listen-metrics-urls",
			"cert-file", "key-file", "client-cert-file", "client-key-file", "trusted-ca-file", "self-signed-cert-validity"),
	)
}

// checkRetention accepts what etcd's unexported parser does, except for a period so short
// that the compactor would spin, or divide by zero.
func checkRetention(retention string) error {
	if count, err := strconv.Atoi(retention); retention == "" || err == nil && count >= 0 {
		return nil
	}
	if period, err := time.ParseDuration(retention); err != nil || period != 0 && period < time.Millisecond {
		return fmt.Errorf("%q is neither a period, such as 30m, nor a number of hours or revisions; 0 turns compaction off", retention)
	}
	return nil
}

func loadAuthToken(value string) error {
	for option := range strings.SplitSeq(value, ",") {
		if name, file, _ := strings.Cut(option, "="); name == "pub-key" || name == "priv-key" {
			if err := userfile.CheckInputs(file); err != nil {
				return err
			}
		}
	}
	// A provider does nothing until it is enabled.
	if _, err := auth.NewTokenProvider(zap.NewNop(), value, nil, 0); err != nil {
		return fmt.Errorf("%w; write simple, or jwt,pub-key=FILE,priv-key=FILE,sign-method=METHOD", err)
	}
	return nil
}

// loadClientTLS loads the certificate, if there is a listener to use it.
func loadClientTLS(cfg *embed.Config) error {
	if cfg.ClientAutoTLS && cfg.ClientTLSInfo.Empty() {
		if cfg.SelfSignedCertValidity == 0 {
			return errors.New("with --auto-tls, --self-signed-cert-validity must be above zero")
		}
		return nil
	}
	listeners := slices.Concat(cfg.ListenClientUrls, cfg.ListenClientHttpUrls, cfg.ListenMetricsUrls)
	if !slices.ContainsFunc(listeners, func(u url.URL) bool { return u.Scheme == "https" || u.Scheme == "unixs" }) {
		return nil
	}
	if cfg.ClientTLSInfo.Empty() {
		return errors.New("a TLS listener needs --cert-file and --key-file, or --auto-tls")
	}
	_, err := cfg.ClientTLSInfo.ServerConfig()
	return err
}
