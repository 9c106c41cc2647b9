package keyrotation

import (
	"bytes"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"

	"go.etcd.io/etcd/server/v3/embed"
	etcddir "go.etcd.io/etcd/server/v3/storage/datadir"
	"go.uber.org/zap"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/master/master/internal/storage/datadir"
	"github.com/master/master/internal/storage/datastore"
)

// promotedSession returns a session whose rotation has got as far as the promotion.
func promotedSession(t *testing.T, kind Kind) *session {
	s := newSession(t)
	s.api = &connection{client: fake.NewClientset()}
	file, err := s.read(kind)
	must(t, err)
	_, err = s.begin(t.Context(), kind, file)
	must(t, err)
	_, err = s.rotate(t.Context(), kind, false)
	must(t, err)
	return s
}

func TestPodTokensAgeFromTheEndOfTheRotation(t *testing.T) {
	s := promotedSession(t, ServiceAccount)
	longAgo := time.Now().Add(-2 * podTokenAge).Format(time.RFC3339)
	file, err := readSigningFile(s.store)
	must(t, err)
	file.keys[1].block.Headers[retiredHeader] = longAgo
	must(t, s.write(file))
	requireRefusal := func(force bool, want string) {
		t.Helper()
		if _, err := s.dropSigningKeys(t.Context(), force); err == nil || !strings.Contains(err.Error(), want) {
			t.Fatalf("the drop gives %v, want %q", err, want)
		}
	}
	requireRefusal(true, "a rotation is under way")

	_, err = s.rotate(t.Context(), ServiceAccount, false)
	must(t, err)
	requireRefusal(false, "pods may hold")

	must(t, setEntry(t.Context(), s.api.client, signingEnded, longAgo))
	_, err = s.dropSigningKeys(t.Context(), false)
	must(t, err)
}

func TestRewritesAreInTheDatabaseFileWhenTheOldKeyGoes(t *testing.T) {
	s := promotedSession(t, Encryption)
	s.Dir, s.EtcdPrefix = datadir.Dir(t.TempDir()), "/registry"
	must(t, os.Mkdir(s.Dir.Run(), 0o700))
	socket, err := s.Dir.SocketAddress(datastore.SocketName)
	must(t, err)
	cfg := embed.NewConfig()
	cfg.Dir, cfg.ZapLoggerBuilder = s.Dir.Etcd(), embed.NewZapLoggerBuilder(zap.NewNop())
	cfg.ListenPeerUrls, cfg.ListenClientUrls = nil, []url.URL{{Scheme: "unix", Path: socket}}
	cfg.EnableGRPCGateway, cfg.BackendBatchInterval = false, time.Hour // etcd commits only when it is made to
	etcd, err := embed.StartEtcd(cfg)
	must(t, err)
	defer etcd.Close()
	<-etcd.Server.ReadyNotify()
	client, err := datastore.Dial(s.Dir)
	must(t, err)
	defer client.Close()

	file, err := readEncryptionFile(s.store)
	must(t, err)
	_, writing := file.prefixes()
	rewritten := writing.UnsortedList()[0] + "rewritten"
	_, err = client.Put(t.Context(), "/registry/secrets/default/a", rewritten)
	must(t, err)
	step, err := s.rotate(t.Context(), Encryption, false)
	must(t, err)
	database, err := os.ReadFile(etcddir.ToBackendFileName(cfg.Dir))
	must(t, err)
	if committed := bytes.Contains(database, []byte(rewritten)); !committed || !strings.Contains(step.Done, "removed the old key") {
		t.Errorf("after %q, the database file has the rewrite: %t", step.Done, committed)
	}
}
