package apiserver

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authentication/user"
	webhookutil "k8s.io/apiserver/pkg/util/webhook"
	"k8s.io/utils/ptr"

	"github.com/master/master/internal/kube/egress"
)

func TestOnlyTheAgentsWritesPassAnUnreachableWebhook(t *testing.T) {
	failedAt := func(host string) admissionCall {
		return func(ctx context.Context, _ admission.Attributes) error {
			<-ctx.Done()
			reason := fmt.Errorf(`failed to call webhook: Post "https://%s/": %w`, host, ctx.Err())
			return apierrors.NewInternalError(&webhookutil.ErrCallingWebhook{WebhookName: "a.example.com", Reason: reason})
		}
	}
	unreachable := failedAt("engine.policy.svc:443")
	denies := func(context.Context, admission.Attributes) error { return errors.New("denied") }
	daemonSets := &user.DefaultInfo{Name: "system:serviceaccount:kube-system:daemon-set-controller"}
	kubelet := &user.DefaultInfo{Name: "system:node:a", Groups: []string{user.NodesGroup}}
	write := func(by user.Info, namespace, resource, subresource, name, owner string) admission.Attributes {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{OwnerReferences: []metav1.OwnerReference{{Kind: "DaemonSet", Name: owner, Controller: ptr.To(true)}}}}
		return admission.NewAttributesRecord(pod, nil, schema.GroupVersionKind{}, namespace, name,
			corev1.SchemeGroupVersion.WithResource(resource), subresource, admission.Create, nil, false, by)
	}
	agentPod := write(daemonSets, "kube-system", "pods", "", "", egress.AgentName)
	for _, c := range []struct {
		name      string
		write     admission.Attributes
		plugin    admissionCall
		connected bool
		want      bool
	}{
		{"the agent's pod", agentPod, unreachable, false, true},
		{"its token", write(kubelet, "kube-system", "serviceaccounts", "token", egress.AgentName, ""), unreachable, false, true},
		{"with an agent connected", agentPod, unreachable, true, false},
		{"a denial", agentPod, denies, false, false},
		{"a webhook with a URL", agentPod, failedAt("127.0.0.1:8443"), false, false},
		{"a user's imitation", write(&user.DefaultInfo{Name: "ada"}, "kube-system", "pods", "", "", egress.AgentName), unreachable, false, false},
		{"another namespace", write(daemonSets, "default", "pods", "", "", egress.AgentName), unreachable, false, false},
		{"a DaemonSet with a similar name", write(daemonSets, "kube-system", "pods", "", egress.AgentName+"-2-x", egress.AgentName+"-2"), unreachable, false, false},
		{"another account's token", write(kubelet, "kube-system", "serviceaccounts", "token", "default", ""), unreachable, false, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			route := &tunnelRoute{egress.NewRoute()}
			if c.connected {
				route.UseTunnel(nil)
			}
			request, cancel := context.WithTimeout(t.Context(), 3*agentWebhookTimeout)
			defer cancel()
			if err := route.spareAgent(newComponentUsers(greeterGrants), c.plugin)(request, c.write); (err == nil) != c.want {
				t.Errorf("%s: got %v", c.name, err)
			}
		})
	}
}
