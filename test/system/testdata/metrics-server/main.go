// Command metrics-server is metrics-server, with its own flags and server, built on our
// versions of Kubernetes' libraries. Its own versions would compile Kubernetes again.
//
// It differs only in the names of its OpenAPI models, which the libraries have changed.
package main

import (
	"errors"
	"log"

	"github.com/spf13/pflag"
	"k8s.io/apiserver/pkg/endpoints/openapi"
	apiserver "k8s.io/apiserver/pkg/server"
	"k8s.io/kube-openapi/pkg/common"
	"k8s.io/kube-openapi/pkg/util"
	"k8s.io/kube-openapi/pkg/validation/spec"
	"sigs.k8s.io/metrics-server/cmd/metrics-server/app/options"
	"sigs.k8s.io/metrics-server/pkg/api"
	generated "sigs.k8s.io/metrics-server/pkg/api/generated/openapi"
)

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	settings := options.NewOptions()
	for _, flags := range settings.Flags().FlagSets {
		pflag.CommandLine.AddFlagSet(flags)
	}
	pflag.Parse()
	if err := errors.Join(settings.Validate()...); err != nil {
		return err
	}
	config, err := settings.ServerConfig()
	if err != nil {
		return err
	}
	namer := openapi.NewDefinitionNamer(api.Scheme)
	config.Apiserver.OpenAPIConfig = apiserver.DefaultOpenAPIConfig(renamedModels, namer)
	config.Apiserver.OpenAPIV3Config = apiserver.DefaultOpenAPIV3Config(renamedModels, namer)
	server, err := config.Complete()
	if err != nil {
		return err
	}
	return server.RunUntil(apiserver.SetupSignalHandler())
}

func renamedModels(refer common.ReferenceCallback) map[string]common.OpenAPIDefinition {
	models := map[string]common.OpenAPIDefinition{}
	for name, model := range generated.GetOpenAPIDefinitions(func(name string) spec.Ref { return refer(util.ToRESTFriendlyName(name)) }) {
		for i, dependency := range model.Dependencies {
			model.Dependencies[i] = util.ToRESTFriendlyName(dependency)
		}
		models[util.ToRESTFriendlyName(name)] = model
	}
	return models
}
