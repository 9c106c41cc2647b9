package apiserver

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"
	"k8s.io/apiserver/pkg/storage/storagebackend"
	kubeoptions "k8s.io/kubernetes/pkg/kubeapiserver/options"

	"github.com/master/master/internal/files/shell"
	"github.com/master/master/internal/files/userfile"
	"github.com/master/master/internal/storage/datadir"
	"github.com/master/master/pkg/config"
)

// DefaultEtcdPrefix is the default of the flag etcd-prefix.
const DefaultEtcdPrefix = kubeoptions.DefaultEtcdPathPrefix

// ErrWrongCluster matches the error for an etcd that lacks the directory's cluster.
var ErrWrongCluster = errors.New("does not hold the cluster")

const clusterCheckTimeout = 5 * time.Second

// checkCluster keeps an attempt from filling an empty etcd, or from serving another cluster's.
func (s *instance) checkCluster(ctx context.Context) error {
	metadata, err := s.Dir.ReadMetadata()
	if err != nil || metadata.Identity == nil || s.usesEmbeddedEtcd() {
		return err
	}
	return CheckCluster(ctx, s.Dir, *metadata.Identity, s.flags())
}

// CheckCluster fails unless the external etcd that the API server's flags name holds the
// recorded cluster. Any etcd passes while no external one is recorded.
func CheckCluster(ctx context.Context, dir datadir.Dir, recorded datadir.Identity, flags config.Args) error {
	// With an override, the objects that identify the cluster may be in another etcd.
	moved := slices.ContainsFunc(flags.Only("etcd-servers-overrides"), func(arg config.Arg) bool {
		return strings.Contains(arg.Value, "/namespaces#") || strings.Contains(arg.Value, "/configmaps#")
	})
	if recorded.Datastore != datadir.External || moved {
		return nil
	}
	value := func(name string) string {
		arg, _ := flags.Last(name)
		return arg.Value
	}
	prefix := DefaultEtcdPrefix
	if arg, found := flags.Last("etcd-prefix"); found {
		prefix = path.Join("/", arg.Value)
	}
	if err := userfile.CheckInputs(value("etcd-cafile"), value("etcd-certfile"), value("etcd-keyfile")); err != nil {
		return err
	}
	etcd, err := newEtcdProbe(storagebackend.Config{Transport: storagebackend.TransportConfig{
		ServerList:    strings.Split(value("etcd-servers"), ","),
		TrustedCAFile: value("etcd-cafile"), CertFile: value("etcd-certfile"), KeyFile: value("etcd-keyfile"),
	}})
	if err != nil {
		return err
	}
	defer etcd.close()
	ctx, cancel := context.WithTimeout(ctx, clusterCheckTimeout)
	defer cancel()
	namespace, badNamespace := etcd.read(ctx, path.Join(prefix, "namespaces/kube-system"))
	published, badPublished := etcd.read(ctx, path.Join(prefix, "configmaps/kube-system/extension-apiserver-authentication"))
	if err := errors.Join(badNamespace, badPublished); err != nil {
		return fmt.Errorf("checking which cluster etcd holds: %w", err)
	}

	// The stored objects are searched and not decoded, which works for every storage encoding.
	found := "another cluster"
	switch {
	case namespace == nil:
		found = "no cluster"
	case recorded.ClusterUID != "":
		if isEncrypted(namespace) || bytes.Contains(namespace, []byte(recorded.ClusterUID)) {
			return nil
		}
	default:
		// An earlier release recorded no UID, but its API server published its client CA.
		ca, err := userfile.ReadInput(value("client-ca-file"))
		if err != nil || published == nil || isEncrypted(published) || sharesCertificate(published, ca) {
			return nil
		}
	}
	return fmt.Errorf("the etcd at %s %w in %s: it has %s under the prefix %s; correct etcd.servers or etcd-prefix, or restore that etcd's backup. "+
		"To use it as it is, stop master, run `%s`, and start it",
		value("etcd-servers"), ErrWrongCluster, dir, found, prefix, shell.Join("master", "allow-change", "datastore", "--data-dir", string(dir)))
}

// read returns a key's value, or nil if there is no such key.
func (p *etcdProbe) read(ctx context.Context, key string) ([]byte, error) {
	response, err := etcdserverpb.NewKVClient(p.client.ActiveConnection()).Range(ctx, &etcdserverpb.RangeRequest{Key: []byte(key)}, grpc.WaitForReady(false))
	if err != nil || len(response.Kvs) == 0 {
		return nil, err
	}
	return response.Kvs[0].Value, nil
}

func isEncrypted(stored []byte) bool { return bytes.HasPrefix(stored, []byte("k8s:enc:")) }

// sharesCertificate reports whether stored has every line of some certificate in a PEM bundle.
func sharesCertificate(stored, bundle []byte) bool {
	return slices.ContainsFunc(bytes.Split(bundle, []byte("-----BEGIN CERTIFICATE-----"))[1:], func(block []byte) bool {
		body, _, _ := bytes.Cut(block, []byte("-----END"))
		return !slices.ContainsFunc(bytes.Fields(body), func(line []byte) bool { return !bytes.Contains(stored, line) })
	})
}
