package apiserver

import (
	"context"
	"slices"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	mutatingpolicy "k8s.io/apiserver/pkg/admission/plugin/policy/mutating"
	validatingpolicy "k8s.io/apiserver/pkg/admission/plugin/policy/validating"
	mutatingwebhook "k8s.io/apiserver/pkg/admission/plugin/webhook/mutating"
	validatingwebhook "k8s.io/apiserver/pkg/admission/plugin/webhook/validating"
	registrationclient "k8s.io/client-go/kubernetes/typed/admissionregistration/v1"
)

// admissionRule is a webhook or a policy that has failed a component's write.
type admissionRule struct {
	plugin, name string
	// binding is set for a policy, unless the policy itself is broken.
	binding string
}

// dynamicPlugins are the admission plugins whose rules are objects in the cluster.
var dynamicPlugins = map[string]struct {
	noun string
	// locate returns the object whose deletion removes the rule, as kubectl's arguments.
	// If the rule is gone, it returns an empty string or a NotFound error.
	locate func(context.Context, registrationclient.AdmissionregistrationV1Interface, admissionRule) (string, error)
}{
	validatingwebhook.PluginName: {"validating webhook", locateValidatingWebhook},
	mutatingwebhook.PluginName:   {"mutating webhook", locateMutatingWebhook},
	validatingpolicy.PluginName:  {"validating admission policy", locateValidatingPolicy},
	mutatingpolicy.PluginName:    {"mutating admission policy", locateMutatingPolicy},
}

func (c admissionRule) String() string {
	subject := "the " + dynamicPlugins[c.plugin].noun + " " + c.name
	if c.binding != "" {
		subject += ", bound by " + c.binding
	}
	return subject
}

// locate returns the object to delete, or an empty string if the rule is gone.
func (c admissionRule) locate(ctx context.Context, client registrationclient.AdmissionregistrationV1Interface) (string, error) {
	object, err := dynamicPlugins[c.plugin].locate(ctx, client, c)
	if apierrors.IsNotFound(err) {
		return "", nil
	}
	return object, err
}

func locateValidatingWebhook(ctx context.Context, client registrationclient.AdmissionregistrationV1Interface, c admissionRule) (string, error) {
	list, err := client.ValidatingWebhookConfigurations().List(ctx, metav1.ListOptions{})
	if err != nil {
		return "", err
	}
	var names []string
	for _, configuration := range list.Items {
		if slices.ContainsFunc(configuration.Webhooks, func(webhook registrationv1.ValidatingWebhook) bool { return webhook.Name == c.name }) {
			names = append(names, configuration.Name)
		}
	}
	return webhookObject("validatingwebhookconfiguration", names), nil
}

func locateMutatingWebhook(ctx context.Context, client registrationclient.AdmissionregistrationV1Interface, c admissionRule) (string, error) {
	list, err := client.MutatingWebhookConfigurations().List(ctx, metav1.ListOptions{})
	if err != nil {
		return "", err
	}
	var names []string
	for _, configuration := range list.Items {
		if slices.ContainsFunc(configuration.Webhooks, func(webhook registrationv1.MutatingWebhook) bool { return webhook.Name == c.name }) {
			names = append(names, configuration.Name)
		}
	}
	return webhookObject("mutatingwebhookconfiguration", names), nil
}

func locateValidatingPolicy(ctx context.Context, client registrationclient.AdmissionregistrationV1Interface, c admissionRule) (string, error) {
	if _, err := client.ValidatingAdmissionPolicies().Get(ctx, c.name, metav1.GetOptions{}); err != nil || c.binding == "" {
		return "validatingadmissionpolicy " + c.name, err
	}
	_, err := client.ValidatingAdmissionPolicyBindings().Get(ctx, c.binding, metav1.GetOptions{})
	return "validatingadmissionpolicybinding " + c.binding, err
}

func locateMutatingPolicy(ctx context.Context, client registrationclient.AdmissionregistrationV1Interface, c admissionRule) (string, error) {
	if _, err := client.MutatingAdmissionPolicies().Get(ctx, c.name, metav1.GetOptions{}); err != nil || c.binding == "" {
		return "mutatingadmissionpolicy " + c.name, err
	}
	_, err := client.MutatingAdmissionPolicyBindings().Get(ctx, c.binding, metav1.GetOptions{})
	return "mutatingadmissionpolicybinding " + c.binding, err
}

// webhookObject returns kubectl's arguments for the object that holds a webhook. Several objects can
// hold a webhook of one name, and then the operator must choose, so the result cannot be pasted.
func webhookObject(kind string, names []string) string {
	switch len(names) {
	case 0:
		return ""
	case 1:
		return kind + " " + names[0]
	default:
		return kind + " <whichever of " + strings.Join(names, ", ") + " is failing>"
	}
}
