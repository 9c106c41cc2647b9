package harness

import (
	"context"
	"encoding/pem"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// webhookProbe names a Lease that is created in dry runs, to see whether a webhook is in force.
const webhookProbe = "webhook-probe"

// Webhook describes an admission webhook for CREATE and UPDATE of every resource.
type Webhook struct {
	// Name is that of the webhook and of its configuration. It needs three labels, as in a.example.com.
	Name             string
	Mutating         bool
	LeasesOnly       bool
	SparesKubeSystem bool
	// Ignorable sets failurePolicy to Ignore instead of Fail. It is only for a hanging webhook.
	Ignorable bool
	// TimeoutSeconds is 10 if it is zero.
	TimeoutSeconds int32
}

// InstallDeadWebhook registers a webhook on a closed port, and returns once it is in force.
func (m *Master) InstallDeadWebhook(w Webhook) (remove func()) {
	m.t.Helper()
	remove = m.register(w, registrationv1.WebhookClientConfig{URL: ptr.To("https://" + Loopback(Port(m.t)))})
	Eventually(m.t, w.Name+" to be in force", func() error {
		err := m.probeWebhooks(Timeout)
		return Unless(err != nil && strings.Contains(err.Error(), w.Name), "a write got %v", err)
	})
	return remove
}

// InstallHangingWebhook registers an HTTPS webhook that never answers, and returns once it is in force.
func (m *Master) InstallHangingWebhook(w Webhook) (remove func()) {
	m.t.Helper()
	probed, noteProbe := context.WithCancel(context.Background())
	removed, noteRemoval := context.WithCancel(context.Background())
	server := httptest.NewTLSServer(http.HandlerFunc(func(_ http.ResponseWriter, call *http.Request) {
		if review, _ := io.ReadAll(call.Body); strings.Contains(string(review), webhookProbe) {
			noteProbe()
			return
		}
		select {
		case <-call.Context().Done():
		case <-removed.Done():
		}
	}))
	stop := sync.OnceFunc(func() {
		noteProbe()
		noteRemoval()
		server.Close()
	})
	m.t.Cleanup(stop)
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	unregister := m.register(w, registrationv1.WebhookClientConfig{URL: &server.URL, CABundle: ca})
	Eventually(m.t, w.Name+" to be in force", func() error {
		err := m.probeWebhooks(time.Second)
		return Unless(probed.Err() != nil, "a write got %v without calling it", err)
	})
	return func() {
		m.t.Helper()
		unregister()
		stop()
	}
}

func (m *Master) probeWebhooks(timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(m.t.Context(), timeout)
	defer cancel()
	probe := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: webhookProbe}}
	_, err := m.Client().CoordinationV1().Leases(metav1.NamespaceDefault).Create(ctx, probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	return err
}

// register creates a webhook's configuration. The function that it returns deletes the
// configuration, and waits until the webhook no longer refuses writes.
func (m *Master) register(w Webhook, address registrationv1.WebhookClientConfig) (remove func()) {
	m.t.Helper()
	hook := w.validating(address)
	ctx, meta := m.t.Context(), metav1.ObjectMeta{Name: w.Name}
	Eventually(m.t, w.Name+" to be registered", func() (err error) {
		if client := m.Client().AdmissionregistrationV1(); w.Mutating {
			_, err = client.MutatingWebhookConfigurations().Create(ctx, &registrationv1.MutatingWebhookConfiguration{
				ObjectMeta: meta,
				Webhooks: []registrationv1.MutatingWebhook{{
					Name: hook.Name, ClientConfig: address, Rules: hook.Rules, FailurePolicy: hook.FailurePolicy, NamespaceSelector: hook.NamespaceSelector,
					SideEffects: hook.SideEffects, TimeoutSeconds: hook.TimeoutSeconds, AdmissionReviewVersions: hook.AdmissionReviewVersions,
				}},
			}, metav1.CreateOptions{})
		} else {
			_, err = client.ValidatingWebhookConfigurations().Create(ctx, &registrationv1.ValidatingWebhookConfiguration{
				ObjectMeta: meta, Webhooks: []registrationv1.ValidatingWebhook{hook},
			}, metav1.CreateOptions{})
		}
		if apierrors.IsAlreadyExists(err) {
			return nil
		}
		return err
	})
	return func() {
		m.t.Helper()
		Eventually(m.t, w.Name+" to be removed", func() error {
			client := m.Client().AdmissionregistrationV1()
			remove := client.ValidatingWebhookConfigurations().Delete
			if w.Mutating {
				remove = client.MutatingWebhookConfigurations().Delete
			}
			if err := remove(ctx, w.Name, metav1.DeleteOptions{}); err != nil && !apierrors.IsNotFound(err) {
				return err
			}
			// A probe that timed out on a busy machine would show nothing.
			if err := m.probeWebhooks(Timeout); err != nil && strings.Contains(err.Error(), w.Name) {
				return errors.New("it still refuses writes")
			}
			return nil
		})
	}
}

func (w Webhook) validating(address registrationv1.WebhookClientConfig) registrationv1.ValidatingWebhook {
	rule := registrationv1.Rule{APIGroups: []string{"*"}, APIVersions: []string{"*"}, Resources: []string{"*"}}
	if w.LeasesOnly {
		rule.Resources = []string{"leases"}
	}
	hook := registrationv1.ValidatingWebhook{
		Name: w.Name, ClientConfig: address, AdmissionReviewVersions: []string{"v1"},
		SideEffects: ptr.To(registrationv1.SideEffectClassNone), FailurePolicy: ptr.To(registrationv1.Fail),
		Rules: []registrationv1.RuleWithOperations{{Operations: []registrationv1.OperationType{registrationv1.Create, registrationv1.Update}, Rule: rule}},
	}
	if w.Ignorable {
		hook.FailurePolicy = ptr.To(registrationv1.Ignore)
	}
	if w.TimeoutSeconds != 0 {
		hook.TimeoutSeconds = &w.TimeoutSeconds
	}
	if w.SparesKubeSystem {
		hook.NamespaceSelector = &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{
			Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpNotIn, Values: []string{metav1.NamespaceSystem},
		}}}
	}
	return hook
}
