package apiserver

import (
	"k8s.io/apiserver/pkg/admission"
	webhookinitializer "k8s.io/apiserver/pkg/admission/plugin/webhook/initializer"
	genericoptions "k8s.io/apiserver/pkg/server/options"
	"k8s.io/apiserver/pkg/util/webhook"
	"k8s.io/client-go/rest"

	"github.com/master/master/internal/kube/noproxy"
)

// proxyURLWebhooks lets a webhook whose URL has an IP address use the environment's proxy.
// The process's NO_PROXY takes such an address for a node's.
func proxyURLWebhooks(next webhook.AuthenticationInfoResolver) webhook.AuthenticationInfoResolver {
	return &webhook.AuthenticationInfoResolverDelegator{
		ClientConfigForServiceFunc: next.ClientConfigForService,
		ClientConfigForFunc: func(hostPort string) (*rest.Config, error) {
			client, err := next.ClientConfigFor(hostPort)
			if err == nil {
				noproxy.Outside(client, hostPort)
			}
			return client, err
		},
	}
}

// proxyAdmissionWebhooks applies proxyURLWebhooks to the admission plugins. Its decorator
// must come before those that hide a plugin's methods.
func proxyAdmissionWebhooks(options *genericoptions.AdmissionOptions) {
	decorate := func(plugin admission.Interface, _ string) admission.Interface {
		if wants, ok := plugin.(webhookinitializer.WantsAuthenticationInfoResolverWrapper); ok {
			wants.SetAuthenticationInfoResolverWrapper(proxyURLWebhooks)
		}
		return plugin
	}
	options.Decorators = append(admission.Decorators{admission.DecoratorFunc(decorate)}, options.Decorators...)
}
