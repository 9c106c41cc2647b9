package apiserver

import (
	"bytes"
	"fmt"
	"io"
	"path/filepath"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/apiserver/pkg/admission"
	webhookconfig "k8s.io/apiserver/pkg/admission/plugin/webhook/config"
	"k8s.io/apiserver/pkg/admission/plugin/webhook/mutating"
	"k8s.io/apiserver/pkg/admission/plugin/webhook/validating"
	"k8s.io/apiserver/pkg/apis/apiserver/install"
	apiserverv1 "k8s.io/apiserver/pkg/apis/apiserver/v1"
	kubeoptions "k8s.io/kubernetes/pkg/kubeapiserver/options"
	"k8s.io/kubernetes/plugin/pkg/admission/imagepolicy"
	"k8s.io/kubernetes/plugin/pkg/admission/podnodeselector"
	"k8s.io/kubernetes/plugin/pkg/admission/security/podsecurity"
	podsecurityload "k8s.io/pod-security-admission/admission/api/load"
	podsecurityvalidation "k8s.io/pod-security-admission/admission/api/validation"
	"sigs.k8s.io/yaml"

	"github.com/master/master/internal/files/userfile"
)

// loadAdmission loads the configuration file, and the configuration of each enabled plugin.
func loadAdmission(o *kubeoptions.AdmissionOptions) error {
	generic, enabled := o.GenericAdmission, enabledPlugins(o)
	scheme := runtime.NewScheme()
	install.Install(scheme)
	provider, err := admission.ReadAdmissionConfiguration(enabled, generic.ConfigFile, scheme)
	if err != nil {
		return err
	}
	if err := checkPluginFiles(generic.ConfigFile, enabled); err != nil {
		return err
	}
	for _, name := range enabled {
		var settings []byte
		reader, err := provider.ConfigFor(name)
		if err == nil && reader != nil {
			settings, err = io.ReadAll(reader)
		}
		// A plugin that is on by default needs no configuration.
		if err == nil && (reader != nil || generic.DefaultOffPlugins.Has(name)) {
			err = loadPlugin(generic.Plugins, name, settings)
		}
		if err != nil && reader == nil {
			return fmt.Errorf("%s needs its configuration in the file that --admission-control-config-file names: %w", name, err)
		} else if err != nil {
			return fmt.Errorf("the configuration of %s: %w", name, err)
		}
	}
	return nil
}

func enabledPlugins(o *kubeoptions.AdmissionOptions) []string {
	generic := o.GenericAdmission
	return slices.DeleteFunc(slices.Clone(generic.RecommendedPluginOrder), func(name string) bool {
		if o.PluginNames != nil {
			return !slices.Contains(o.PluginNames, name)
		}
		off := generic.DefaultOffPlugins.Has(name) || slices.Contains(generic.DisablePlugins, name)
		return off && !slices.Contains(generic.EnablePlugins, name)
	})
}

// checkPluginFiles checks the plugins' own files. Upstream exits if it cannot read one.
func checkPluginFiles(path string, enabled []string) error {
	if path == "" {
		return nil
	}
	data, err := userfile.ReadInput(path)
	if err != nil {
		return err
	}
	var file apiserverv1.AdmissionConfiguration
	_ = yaml.Unmarshal(data, &file) // upstream has accepted the file, so it can only be of the legacy form, which lists no plugins
	for _, name := range enabled {
		i := slices.IndexFunc(file.Plugins, func(plugin apiserverv1.AdmissionPluginConfiguration) bool { return plugin.Name == name })
		if i < 0 || file.Plugins[i].Configuration != nil || file.Plugins[i].Path == "" {
			continue
		}
		own := file.Plugins[i].Path
		if !filepath.IsAbs(own) {
			own = filepath.Join(filepath.Dir(path), own)
		}
		if err := userfile.CheckInputs(own); err != nil {
			return fmt.Errorf("the configuration of %s: %w", name, err)
		}
	}
	return nil
}

// loadPlugin has a plugin load its settings, which are nil if it has none.
func loadPlugin(plugins *admission.Plugins, name string, settings []byte) error {
	open := func() io.Reader {
		if settings == nil {
			return nil
		}
		return bytes.NewReader(settings)
	}
	switch name {
	case podnodeselector.PluginName:
		return nil // it ignores what it cannot decode
	case podsecurity.PluginName:
		// Its factory would register metrics, and does not validate.
		loaded, err := podsecurityload.LoadFromData(settings)
		if err != nil {
			return err
		}
		return podsecurityvalidation.ValidatePodSecurityConfiguration(loaded).ToAggregate()
	case imagepolicy.PluginName:
		var loaded imagepolicy.AdmissionConfig
		_ = utilyaml.NewYAMLOrJSONDecoder(bytes.NewReader(settings), 4096).Decode(&loaded) // the factory reports this error
		if err := loadWebhook(loaded.ImagePolicyWebhook.KubeConfigFile); err != nil {
			return err
		}
	case mutating.PluginName, validating.PluginName:
		loaded, err := webhookconfig.LoadConfig(open())
		if err != nil {
			return err
		}
		if err := userfile.CheckInputs(loaded.KubeConfigFile); err != nil {
			return err
		}
	}
	// InitPlugin is the only way to a factory. Once the factory has succeeded, InitPlugin
	// complains that the plugin lacks its clients, which is no mistake of the user's.
	var factory factoryObserver
	if _, err := plugins.InitPlugin(name, open(), &factory); !factory.succeeded {
		return err
	}
	return nil
}

// factoryObserver is an initializer that only notes that there was a plugin to initialize.
type factoryObserver struct{ succeeded bool }

func (o *factoryObserver) Initialize(admission.Interface) { o.succeeded = true }
