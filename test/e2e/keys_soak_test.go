//go:build soak

package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/master/master/internal/pki/keyrotation"
	"github.com/master/master/internal/storage/datadir"
	"github.com/master/master/internal/storage/datastore"
	"github.com/master/master/test/harness"
)

func TestSoakKeyRotationSurvivesKills(t *testing.T) {
	t.Parallel()
	m := harness.Run(t, "api")
	client := m.Client()
	createManySecrets(t, client)
	key, token := secretboxKeys(t, m)[0], newToken(t, client)
	crash := func() {
		m.Kill()
		m.StartReady("api")
		requireManySecrets(t, client)
		requireToken(t, client, token, true)
	}
	for _, kind := range []keyrotation.Kind{keyrotation.Encryption, keyrotation.ServiceAccount} {
		for steps := 0; !takeKeyStep(t, m, kind, steps == 0).Finished; steps++ {
			harness.Must(t, harness.Unless(steps < 3, "the rotation of %s does not end", kind))
			crash()
		}
	}
	key = requireOnlyNewKey(t, m, key)
	if headerOf(t, newToken(t, client)) == headerOf(t, token) {
		t.Error("the old key still signs")
	}

	// This kill comes in the middle of the rewriting, and so does a snapshot of what it leaves.
	takeKeyStep(t, m, keyrotation.Encryption, true)
	takeKeyStep(t, m, keyrotation.Encryption, false)
	m.CLI("restart", "apiserver")
	secrets := client.CoreV1().Secrets(metav1.NamespacePublic)
	list, err := secrets.List(t.Context(), metav1.ListOptions{Limit: 1})
	harness.Must(t, err)
	changes, err := secrets.Watch(t.Context(), metav1.ListOptions{ResourceVersion: list.ResourceVersion})
	harness.Must(t, err)
	defer changes.Stop()
	command := harness.Launch(t, m.Command("keys", "rotate", "encryption"))
	<-changes.ResultChan()
	m.Kill()
	if command.Wait() != 1 || !strings.Contains(command.Log(), "Run this command again") {
		t.Errorf("the interrupted command says: %s", command.Log())
	}
	m.CLI("snapshot", "save", m.Path("halfway.tar.gz"))
	restored := harness.New(t)
	restored.CLI("snapshot", "restore", m.Path("halfway.tar.gz"))
	for _, each := range []*harness.Master{m, restored} {
		each.StartReady("api")
		harness.Contains(t, each.CLI("keys", "rotate", "encryption"), "Continuing")
		requireOnlyNewKey(t, each, key)
		requireManySecrets(t, each.Client())
		each.Stop()
	}
}

var copyAdvice = regexp.MustCompile("(?:copy it to (\\S+), and )?run `([^`]+)` there")

// rotateAsAdvised repeats `master keys` until it succeeds. It makes the copies that the
// command asks for, and passes each command that goes with one to run.
func rotateAsAdvised(t *testing.T, m *harness.Master, file string, run func(words []string), args ...string) {
	t.Helper()
	for range 5 {
		result := m.Try(append([]string{"keys"}, args...)...)
		if result.Code == 0 {
			return
		}
		advice := copyAdvice.FindAllStringSubmatch(result.Stderr, -1)
		harness.Must(t, harness.Unless(len(advice) > 0, "the command gives no step: %s", result.Stderr))
		t.Log(result.Stdout, result.Stderr)
		for _, step := range advice {
			if step[1] != "" {
				_, err := os.Stat(step[1])
				harness.Must(t, err)
				harness.WriteFile(t, step[1], textOf(t, file))
			}
			run(strings.Fields(step[2]))
		}
	}
	t.Fatalf("master keys %v does not end", args)
}

func TestSoakKeyRotationOnThreeMasters(t *testing.T) {
	t.Parallel()
	masters := haMasters(t, 3, "api", "controllers")
	first, second, third := masters[0], masters[1], masters[2]
	client, ledger, stopLoad := haGrow(t, masters)
	stopLoad()
	oldKey, oldToken := secretboxKeys(t, first.Master)[0], newToken(t, client)

	// The masters understand each other after every restart.
	restarts := 0
	restart := func(words []string) {
		first.CLI(words[1:]...)
		restarts++
		for i, writer := range masters {
			name := "secret-" + strconv.Itoa(restarts) + "-" + strconv.Itoa(i)
			createSecret(t, writer.Client(), name)
			token := newToken(t, writer.Client())
			for _, reader := range masters {
				requireSecret(t, reader.Client(), name)
				requireToken(t, reader.Client(), token, true)
			}
		}
	}
	restart([]string{"master", "wait"})

	third.Stop()
	expectExit(t, second.Try("keys", "rotate", "encryption"), 1, third.Dir, "master member remove")
	if len(secretboxKeys(t, second.Master)) != 1 {
		t.Error("a rotation has begun without a master")
	}
	third.StartReady(third.args...)

	expectExit(t, second.Try("keys", "rotate", "encryption"), 1, "not finished", first.Dir, third.Dir)
	expectExit(t, first.Try("keys", "rotate", "encryption"), 1, "nothing has changed", "run this command on their master")
	rotateAsAdvised(t, second.Master, keyStore(second.Master).EncryptionConfig(), restart, "rotate", "encryption")
	rotateAsAdvised(t, second.Master, keyStore(second.Master).ServiceAccountKey(), restart, "rotate", "service-account")
	signer := headerOf(t, newSecretToken(t, first.Client(), "legacy"))
	for _, m := range masters {
		requireOnlyNewKey(t, m.Master, oldKey)
		requireSecret(t, m.Client(), "secret-1-0")
		requireToken(t, m.Client(), oldToken, true)
		if header := headerOf(t, newToken(t, m.Client())); header != signer || header == headerOf(t, oldToken) {
			t.Errorf("%s signs with %v, and the controllers with %v", m.Dir, header, signer)
		}
	}
	rotateAsAdvised(t, third.Master, keyStore(third.Master).ServiceAccountKey(), restart, "drop", "service-account", "--force")
	for _, m := range masters {
		requireToken(t, m.Client(), oldToken, false)
		harness.Must(t, keyStore(m.Master).CheckRoots())
	}
	ledger.Check(t, first.Client())
}

func TestSoakKeyRotationWithUnits(t *testing.T) {
	for name, stock := range map[string]bool{"ours": false, "stock": true} {
		t.Run(name, func(t *testing.T) {
			m := newMovable(t)
			oldKey, oldToken := secretboxKeys(t, m.Master)[0], newToken(t, m.client)
			processes, dirs := map[string]*harness.Process{}, map[string]string{}
			add := func(process *harness.Process, dir string) {
				services, _ := filepath.Glob(filepath.Join(dir, "*.service"))
				service := strings.TrimSuffix(filepath.Base(services[0]), ".service")
				processes[service], dirs[service] = process, dir
			}
			_, controllersDir := m.Split("controllers")
			add(harness.LaunchUnit(t, controllersDir), controllersDir)
			m.reloadWithout("controllers")
			api, apiDir := m.SplitService("apiserver", m.apiPort, stock)
			add(api, apiDir)
			m.reloadWithout("controllers", "apiserver")
			if !stock {
				expectExit(t, m.Try("keys", "rotate", "encryption", "--data-dir", filepath.Join(apiDir, "data")), 1, "only a copy of the keys")
			}
			restart := func(words []string) {
				service := words[len(words)-1]
				harness.Must(t, harness.Unless(slices.Equal(words, []string{"systemctl", "restart", service}) && dirs[service] != "", "the advice is %v", words))
				processes[service].Terminate()
				processes[service] = harness.LaunchUnit(t, dirs[service])
				awaitServing(t, m.client)
			}
			rotateAsAdvised(t, m.Master, keyStore(m.Master).EncryptionConfig(), restart, "rotate", "encryption")
			requireOnlyNewKey(t, m.Master, oldKey)
			rotateAsAdvised(t, m.Master, keyStore(m.Master).ServiceAccountKey(), restart, "rotate", "service-account")
			requireToken(t, m.client, oldToken, true)
			if header := headerOf(t, newToken(t, m.client)); header == headerOf(t, oldToken) || header != headerOf(t, newSecretToken(t, m.client, "legacy")) {
				t.Error("the API server or the controllers still sign with the old key")
			}
			m.reloadWithout("controllers")
			m.works("folded-back")
		})
	}
}

func TestSoakKeyRotationWithEtcdInAUnit(t *testing.T) {
	m := newMovable(t)
	oldKey := secretboxKeys(t, m.Master)[0]
	m.SplitService("etcd", m.etcdPort, false)
	m.reloadWithout("etcd")
	m.CLI("keys", "rotate", "encryption")
	m.reloadWithout()
	requireOnlyNewKey(t, m.Master, oldKey)
	m.works("rotated")
}

// With an external etcd, no list of members names the other master.
func TestSoakKeyRotationWithAnExternalEtcd(t *testing.T) {
	t.Parallel()
	etcd, first, second := harness.Run(t, "etcd"), harness.New(t), harness.New(t)
	args := []string{"api", "--etcd-servers", "unix://" + datadir.Dir(etcd.Dir).SocketPath(datastore.SocketName)}
	first.StartReady(args...)
	createSecret(t, first.Client(), "kept")
	roots, err := keyStore(first).ReadRoots()
	harness.Must(t, err)
	harness.Must(t, keyStore(second).WriteRoots(roots))
	second.StartReady(args...)
	harness.Eventually(t, "the second master to record itself", func() error {
		return harness.Unless(strings.Contains(first.Try("kubectl", "-n", "kube-system", "get", "configmap", "master-keys", "-o", "json").Stdout, second.Dir), "it has not")
	})
	rotateAsAdvised(t, first, keyStore(first).EncryptionConfig(), func(words []string) { second.CLI(words[1:]...) }, "rotate", "encryption")
	requireStoredWith(t, etcd, "secrets", "secretbox:v1:"+secretboxKeys(t, second)[0].Name+":")
	requireSecret(t, second.Client(), "kept")

	// A master that is gone holds up a rotation until the printed command forgets it.
	second.Stop()
	first.CLI("restart", "apiserver") // on one host the two share an identity Lease, which this takes back
	refused := first.Try("keys", "rotate", "encryption")
	expectExit(t, refused, 1, second.Dir, "gone for good")
	forget := regexp.MustCompile("run `master (kubectl .*) '(.*)'`").FindStringSubmatch(refused.Stderr)
	first.CLI(append(strings.Fields(forget[1]), forget[2])...)
	expectExit(t, first.Try("keys", "rotate", "encryption"), 0, "Back up the datastore")
	requireStoredWith(t, etcd, "secrets", "secretbox:v1:"+secretboxKeys(t, first)[0].Name+":")
}

func awaitServing(t *testing.T, client kubernetes.Interface) {
	harness.Eventually(t, "the API server to be ready", func() error {
		return client.Discovery().RESTClient().Get().AbsPath("/readyz").Do(t.Context()).Error()
	})
}

// This follows "Keys of your own" in docs/keys.md, with a file that encrypts every resource.
func TestSoakKeyRotationOfAUsersFile(t *testing.T) {
	t.Parallel()
	m := harness.New(t)
	own := m.Write("own.yaml", strings.Replace(ownEncryption, "[secrets]", `["*.*"]`, 1))
	m.StartReady("api", "--apiserver-arg", "encryption-provider-config="+own)
	createSecret(t, m.Client(), "kept")
	m.CLI("kubectl", "create", "configmap", "kept")
	m.Stop()

	harness.WriteFile(t, keyStore(m).EncryptionConfig(), textOf(t, own))
	harness.Must(t, os.Remove(filepath.Join(string(keyStore(m)), "fingerprints.json")))
	m.StartReady("api")
	m.CLI("keys", "rotate", "encryption")
	for _, resource := range []string{"secrets", "configmaps", "namespaces", "clusterroles"} {
		requireStoredWith(t, m, resource, "aescbc:v1:key-")
	}
	requireSecret(t, m.Client(), "kept")
}
