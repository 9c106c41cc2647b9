package nodes

import (
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/rest"
	clienttesting "k8s.io/client-go/testing"
	tokenapi "k8s.io/cluster-bootstrap/token/api"
)

// fakeCluster records the RBAC objects that a repair looks at, and pretends that they exist.
type fakeCluster struct {
	*fake.Clientset
	Repairer
	checked []string
}

func newFakeCluster(objects ...runtime.Object) *fakeCluster {
	dns := &corev1.Service{ObjectMeta: named(metav1.NamespaceSystem, "kube-dns"), Spec: corev1.ServiceSpec{ClusterIP: "10.96.0.10"}}
	c := &fakeCluster{Clientset: fake.NewClientset(append(objects, dns)...)}
	c.Publisher = Publisher{Admin: &rest.Config{Transport: c, QPS: -1}, Client: c.Clientset}
	return c
}

func (c *fakeCluster) RoundTrip(request *http.Request) (*http.Response, error) {
	c.checked = append(c.checked, path.Base(request.URL.Path))
	response := httptest.NewRecorder()
	response.Header().Set("Content-Type", "application/json")
	_, err := response.WriteString(`{"apiVersion": "v1", "kind": "Any"}`)
	return response.Result(), err
}

// repair returns the number of requests that it took.
func (c *fakeCluster) repair(t *testing.T) int {
	t.Helper()
	c.ClearActions()
	c.checked = nil
	if err := c.RepairIfDue(t.Context(), Cluster{}); err != nil {
		t.Fatal(err)
	}
	return len(c.Actions()) + len(c.checked)
}

func named(namespace, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: name}
}

func signingToken(expires time.Time) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: named(metav1.NamespaceSystem, "bootstrap-token-abcdef"), Type: tokenapi.SecretTypeBootstrapToken, Data: map[string][]byte{
		tokenapi.BootstrapTokenUsageSigningKey: []byte("true"), tokenapi.BootstrapTokenExpirationKey: []byte(expires.Format(time.RFC3339)),
	}}
}

func discoveryBinding() *rbacv1.RoleBinding {
	return &rbacv1.RoleBinding{ObjectMeta: named(metav1.NamespacePublic, discoveryRole)}
}

func TestRepairsRestAfterTheLastToken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// No token cleaner runs, and the binding for the settings is missing.
		c := newFakeCluster(signingToken(time.Now().Add(time.Minute)), discoveryBinding(), &rbacv1.ClusterRoleBinding{ObjectMeta: named("", renewalBinding)})
		for range 2 {
			if c.repair(t); !slices.Contains(c.checked, discoveryRole) {
				t.Errorf("with a token, a repair checks only %q", c.checked)
			}
		}
		time.Sleep(2 * time.Minute)
		c.repair(t)
		if _, err := c.RbacV1().RoleBindings(metav1.NamespacePublic).Get(t.Context(), discoveryRole, metav1.GetOptions{}); err == nil {
			t.Error("an expired token keeps cluster-info open")
		}
		if requests := c.repair(t); requests != 2 {
			t.Errorf("at rest, a repair takes %d requests", requests)
		}
		time.Sleep(restInterval)
		if c.repair(t); !slices.Contains(c.checked, settingsRole) || slices.Contains(c.checked, discoveryRole) {
			t.Errorf("after its rest, a repair checks %q", c.checked)
		}
	})
}

func TestATokenMadeWhileDiscoveryClosesReopensIt(t *testing.T) {
	c := newFakeCluster(discoveryBinding())
	c.PrependReactor("delete", "rolebindings", func(clienttesting.Action) (bool, runtime.Object, error) {
		return false, nil, c.Tracker().Add(signingToken(time.Now().Add(time.Hour)))
	})
	if c.repair(t); !slices.Contains(c.checked, discoveryRole) {
		t.Errorf("the repair checks only %q", c.checked)
	}
}

func TestABrokenConfigMapHoldsUpNothingElse(t *testing.T) {
	broken := &corev1.ConfigMap{ObjectMeta: named(metav1.NamespaceSystem, kubeadmConfig), Data: map[string]string{"ClusterConfiguration": "["}}
	c := newFakeCluster(signingToken(time.Now().Add(time.Hour)), broken)
	if err := c.Update(t.Context(), Cluster{}); err == nil || !slices.Contains(c.checked, renewalBinding) {
		t.Errorf("the update checks %q, and returns %v", c.checked, err)
	}
	if _, err := c.CoreV1().ConfigMaps(metav1.NamespaceSystem).Get(t.Context(), kubeletConfig, metav1.GetOptions{}); err != nil {
		t.Error(err)
	}
}
