package diagnose

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/ptr"
)

// parallelProbes is how many webhooks are probed at a time.
const parallelProbes = 32

// webhook is what validating and mutating webhooks have in common.
type webhook struct {
	// kind and configuration name its object for kubectl.
	kind, configuration, name string
	client                    admissionv1.WebhookClientConfig
	failurePolicy             *admissionv1.FailurePolicyType
}

func (d *Diagnosis) listWebhooks(ctx context.Context) (hooks []webhook, err error) {
	validating, err := d.cluster.AdmissionregistrationV1().ValidatingWebhookConfigurations().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	for _, configuration := range validating.Items {
		for _, hook := range configuration.Webhooks {
			hooks = append(hooks, webhook{"validatingwebhookconfiguration", configuration.Name, hook.Name, hook.ClientConfig, hook.FailurePolicy})
		}
	}
	mutating, err := d.cluster.AdmissionregistrationV1().MutatingWebhookConfigurations().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	for _, configuration := range mutating.Items {
		for _, hook := range configuration.Webhooks {
			hooks = append(hooks, webhook{"mutatingwebhookconfiguration", configuration.Name, hook.Name, hook.ClientConfig, hook.FailurePolicy})
		}
	}
	return hooks, nil
}

func (d *Diagnosis) checkWebhooks(ctx context.Context) []Finding {
	if d.cluster == nil {
		return skipped(errNoCluster)
	}
	hooks, err := d.listWebhooks(ctx)
	if err != nil {
		return skipped(fmt.Errorf("cannot list them: %w", err))
	}
	failed, results := failedCalls(d.metrics), make([][]Finding, len(hooks))
	workqueue.ParallelizeUntil(ctx, parallelProbes, len(hooks), func(i int) {
		hook := hooks[i]
		remedy := fmt.Sprintf("Repair the webhook, or run `master kubectl delete %s %s`.", hook.kind, hook.configuration)
		switch err := d.probeWebhook(ctx, hook.client); {
		case err != nil && ptr.Deref(hook.failurePolicy, admissionv1.Fail) == admissionv1.Ignore:
			results[i] = warning(remedy, "%s fails, so the requests that it matches pass unchecked, and may be delayed: %v", hook.name, err)
		case err != nil:
			results[i] = problem(remedy, "%s fails, so the requests that it matches are refused: %v", hook.name, err)
		case failed[hook.name] > 0:
			results[i] = warning("If the number grows, look for `failed calling webhook` in the log, and check the webhook's certificate and caBundle.",
				"%s can be reached, but %.0f calls have failed since master started", hook.name, failed[hook.name])
		}
	})
	return orHealthy(slices.Concat(results...), "none of %d fails", len(hooks))
}

// probeWebhook returns why a webhook cannot be called. It sends no AdmissionReview, so
// the webhook has nothing to act on, and any answer counts.
func (d *Diagnosis) probeWebhook(ctx context.Context, client admissionv1.WebhookClientConfig) (err error) {
	settings := &tls.Config{}
	if len(client.CABundle) > 0 {
		if settings.RootCAs, err = certutil.NewPoolFromBytes(client.CABundle); err != nil {
			return fmt.Errorf("its caBundle is unusable: %w", err)
		}
	}
	if client.Service != nil {
		err = d.probeService(ctx, *client.Service)
	} else {
		err = probeURL(ctx, ptr.Deref(client.URL, ""), settings)
	}
	// A webhook that demands the API server's client certificate has answered too.
	if err != nil && strings.Contains(err.Error(), "remote error: tls:") {
		return nil
	}
	return err
}

func probeURL(ctx context.Context, url string, settings *tls.Config) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodHead, url, nil)
	if err != nil {
		return err
	}
	response, err := (&http.Transport{TLSClientConfig: settings, Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return fmt.Errorf("%s cannot be reached from this host: %w", request.URL.Host, err)
	}
	return response.Body.Close()
}

// probeService goes through the API server, which may have a tunnel that this command lacks.
// What it cannot find out, it does not hold against the webhook.
func (d *Diagnosis) probeService(ctx context.Context, reference admissionv1.ServiceReference) error {
	name, port := reference.Namespace+"/"+reference.Name, ptr.Deref(reference.Port, 443)
	service, err := d.cluster.CoreV1().Services(reference.Namespace).Get(ctx, reference.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return fmt.Errorf("the Service %s does not exist", name)
	case err != nil || service.Spec.Type == corev1.ServiceTypeExternalName:
		return nil
	case !slices.ContainsFunc(service.Spec.Ports, func(p corev1.ServicePort) bool { return p.Port == port }):
		return fmt.Errorf("the Service %s has no port %d", name, port)
	}
	list, err := d.cluster.DiscoveryV1().EndpointSlices(reference.Namespace).List(ctx, metav1.ListOptions{LabelSelector: discoveryv1.LabelServiceName + "=" + reference.Name})
	if err == nil && !slices.ContainsFunc(list.Items, hasReadyEndpoint) {
		return fmt.Errorf("the Service %s has no ready pod", name)
	}
	body, err := d.get(ctx, fmt.Sprintf("/api/v1/namespaces/%s/services/https:%s:%d/proxy/", reference.Namespace, reference.Name, port))
	switch reason := unreachable.FindSubmatch(body); {
	case reason != nil:
		return fmt.Errorf("the API server cannot reach the Service %s: %s", name, reason[1])
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("the Service %s does not answer the API server; if this host has no route to the pods, use the tunnel", name)
	default:
		return nil
	}
}

// unreachable matches the API server's answer when its proxy cannot connect.
var unreachable = regexp.MustCompile(`error trying to reach service: ((?:[^"\\]|\\.)*)`)

func hasReadyEndpoint(slice discoveryv1.EndpointSlice) bool {
	return slices.ContainsFunc(slice.Endpoints, func(endpoint discoveryv1.Endpoint) bool { return ptr.Deref(endpoint.Conditions.Ready, true) })
}

// failedCallSeries matches the API server's counts of calls that failed closed, and open.
var failedCallSeries = regexp.MustCompile(`(?m)^apiserver_admission_webhook_(?:rejection_count\{error_type="calling_webhook_error",|fail_open_count\{)name="([^"]+)".*\} (\S+)$`)

// failedCalls counts the failed calls of each webhook. They show the faults that a probe
// cannot, such as a Service's wrong certificate or an answer that is no AdmissionReview.
func failedCalls(metrics []byte) map[string]float64 {
	counts := map[string]float64{}
	for _, series := range failedCallSeries.FindAllSubmatch(metrics, -1) {
		count, _ := strconv.ParseFloat(string(series[2]), 64) // the format has a number here
		counts[string(series[1])] += count
	}
	return counts
}
