package harness

import (
	"encoding/json"
	"encoding/pem"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/ptr"
)

// SlowLabel selects the ConfigMaps whose creation a SlowWebhook holds up.
const SlowLabel = "slow"

// SlowWebhook is an admission webhook that never answers. Its failures are ignored, so a
// write that it holds up is applied after 30 s, unless the API server has cancelled it.
type SlowWebhook struct {
	mu    sync.Mutex
	calls map[string]WebhookCall
}

// WebhookCall is the API server's call about one ConfigMap.
type WebhookCall struct {
	Began time.Time
	// Ended is closed when the API server hangs up.
	Ended <-chan struct{}
}

// StartSlowWebhook returns once the API server calls the webhook.
func StartSlowWebhook(t testing.TB, client kubernetes.Interface) *SlowWebhook {
	t.Helper()
	w := &SlowWebhook{calls: map[string]WebhookCall{}}
	server := httptest.NewTLSServer(http.HandlerFunc(w.hold))
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	labels := map[string]string{SlowLabel: "true"}
	_, err := client.AdmissionregistrationV1().ValidatingWebhookConfigurations().Create(t.Context(), &admissionregistrationv1.ValidatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: "slow"},
		Webhooks: []admissionregistrationv1.ValidatingWebhook{{
			Name: "slow.example.com", AdmissionReviewVersions: []string{"v1"}, SideEffects: ptr.To(admissionregistrationv1.SideEffectClassNone),
			FailurePolicy: ptr.To(admissionregistrationv1.Ignore), TimeoutSeconds: ptr.To[int32](30),
			ObjectSelector: &metav1.LabelSelector{MatchLabels: labels},
			ClientConfig: admissionregistrationv1.WebhookClientConfig{
				URL: &server.URL, CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}),
			},
			Rules: []admissionregistrationv1.RuleWithOperations{{
				Operations: []admissionregistrationv1.OperationType{admissionregistrationv1.Create},
				Rule:       admissionregistrationv1.Rule{APIGroups: []string{corev1.GroupName}, APIVersions: []string{"v1"}, Resources: []string{"configmaps"}},
			}},
		}},
	}, metav1.CreateOptions{})
	Must(t, err)
	Eventually(t, "the API server to call the slow webhook", func() error {
		probe := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "probe", Labels: labels}}
		_, err := client.CoreV1().ConfigMaps(metav1.NamespaceDefault).Create(t.Context(), probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		_, called := w.Call(probe.Name)
		return Unless(called, "it has not (%v)", err)
	})
	return w
}

// Call returns the call about a ConfigMap, if there has been one.
func (w *SlowWebhook) Call(name string) (WebhookCall, bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	call, ok := w.calls[name]
	return call, ok
}

func (w *SlowWebhook) hold(response http.ResponseWriter, request *http.Request) {
	// The server notices a hang-up only after the whole body has been read.
	body, err := io.ReadAll(request.Body)
	var review admissionv1.AdmissionReview
	if err != nil || json.Unmarshal(body, &review) != nil || review.Request == nil {
		response.WriteHeader(http.StatusBadRequest)
		return
	}
	w.mu.Lock()
	w.calls[review.Request.Name] = WebhookCall{Began: time.Now(), Ended: request.Context().Done()}
	w.mu.Unlock()
	if !ptr.Deref(review.Request.DryRun, false) {
		<-request.Context().Done()
	}
}
