package controllers

import (
	"context"
	"os"

	"k8s.io/client-go/util/keyutil"
	"k8s.io/controller-manager/pkg/clientbuilder"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/cmd/kube-controller-manager/app"
	"k8s.io/kubernetes/cmd/kube-controller-manager/names"
	accountcontroller "k8s.io/kubernetes/pkg/controller/serviceaccount"
	"k8s.io/kubernetes/pkg/serviceaccount"
)

// tokenController fills in Secrets of type kubernetes.io/service-account-token.
type tokenController struct {
	tokens  *accountcontroller.TokensController
	workers int
}

func newTokenController(ctx context.Context, shared app.ControllerContext, root clientbuilder.SimpleControllerClientBuilder) (app.Controller, error) {
	settings := shared.ComponentConfig.SAController
	options := accountcontroller.TokensControllerOptions{RootCA: root.ClientConfig.CAData}
	key, err := keyutil.PrivateKeyFromFile(settings.ServiceAccountKeyFile)
	if err != nil {
		return nil, err
	}
	if options.TokenGenerator, err = serviceaccount.JWTTokenGenerator(serviceaccount.LegacyIssuer, key); err != nil {
		return nil, err
	}
	if settings.RootCAFile != "" {
		if options.RootCA, err = os.ReadFile(settings.RootCAFile); err != nil {
			return nil, err
		}
	}
	client, err := root.Client("tokens-controller")
	if err != nil {
		return nil, err
	}
	core := shared.InformerFactory.Core().V1()
	tokens, err := accountcontroller.NewTokensController(klog.FromContext(ctx), core.ServiceAccounts(), core.Secrets(), client, options)
	return tokenController{tokens, int(settings.ConcurrentSATokenSyncs)}, err
}

func (tokenController) Name() string { return names.ServiceAccountTokenController }

func (c tokenController) Run(ctx context.Context) { c.tokens.Run(ctx, c.workers) }
