package keyrotation

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/apimachinery/pkg/util/sets"
	serveroptions "k8s.io/apiserver/pkg/server/options"

	"github.com/master/master/internal/storage/datastore"
)

const (
	encryptedPrefix = "k8s:enc:"
	// scanPage is small, because each value may have a megabyte.
	scanPage = 200
)

func isEncrypted(value []byte) bool { return bytes.HasPrefix(value, []byte(encryptedPrefix)) }

func hasAnyPrefix(value []byte, prefixes sets.Set[string]) bool {
	for prefix := range prefixes {
		if bytes.HasPrefix(value, []byte(prefix)) {
			return true
		}
	}
	return false
}

// scan reads the cluster's values as they are stored, and returns the keys of those that match.
func (s *session) scan(ctx context.Context, matches func(key string, value []byte) bool) (found []string, err error) {
	stores := [][]string{s.Etcd.Servers}
	for _, arg := range s.APIServerArgs.Only("etcd-servers-overrides") {
		overrides, _ := serveroptions.ParseEtcdServersOverrides(strings.Split(arg.Value, ",")) // the API server has accepted them
		for _, override := range overrides {
			stores = append(stores, override.Servers)
		}
	}
	seen := 0
	for _, servers := range stores {
		err := s.scanStore(ctx, servers, func(key string, value []byte) {
			if seen++; matches(key, value) {
				found = append(found, key)
			}
		})
		if err != nil {
			return nil, fmt.Errorf("reading the datastore: %w; run this command again when it answers", err)
		}
	}
	if seen == 0 {
		return nil, fmt.Errorf("the datastore has nothing under %s, so master cannot tell which keys are in use", s.EtcdPrefix)
	}
	return found, nil
}

// scanStore visits the values in one etcd, which is the embedded one if there are no servers.
func (s *session) scanStore(ctx context.Context, servers []string, visit func(key string, value []byte)) (err error) {
	var client *clientv3.Client
	if external := s.Etcd; len(servers) > 0 {
		external.Servers = servers
		client, err = datastore.DialExternal(external)
	} else {
		client, err = datastore.Dial(s.Dir)
	}
	if err != nil {
		return err
	}
	defer client.Close()
	from := strings.TrimSuffix(s.EtcdPrefix, "/") + "/"
	end := clientv3.GetPrefixRangeEnd(from)
	for {
		request, cancel := context.WithTimeout(ctx, requestTimeout)
		page, err := client.Get(request, from, clientv3.WithRange(end), clientv3.WithLimit(scanPage))
		cancel()
		if err != nil {
			return err
		}
		for _, entry := range page.Kvs {
			visit(string(entry.Key), entry.Value)
		}
		if !page.More {
			return nil
		}
		if len(page.Kvs) == 0 || string(page.Kvs[len(page.Kvs)-1].Key) < from {
			return errors.New("it does not list its keys in order")
		}
		from = string(page.Kvs[len(page.Kvs)-1].Key) + "\x00"
	}
}
