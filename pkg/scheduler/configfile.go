package scheduler

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"k8s.io/client-go/rest"
	componentv1alpha1 "k8s.io/component-base/config/v1alpha1"
	configv1 "k8s.io/kube-scheduler/config/v1"
	"k8s.io/utils/ptr"

	"github.com/master/master/internal/scheduling/profiles"
	"github.com/master/master/pkg/config"
)

// configFile is a user's KubeSchedulerConfiguration without upstream's defaults,
// so that what the user set can be told from what they did not.
type configFile struct {
	path string
	configv1.KubeSchedulerConfiguration
}

func readConfigFile(path string) (*configFile, error) {
	settings, err := profiles.ReadFile(path)
	if err != nil {
		return nil, err
	}
	file := &configFile{path, *settings}
	if ptr.Deref(file.EnableProfiling, false) || ptr.Deref(file.EnableContentionProfiling, false) {
		return nil, file.blame(errors.New("enableProfiling and enableContentionProfiling cannot be true: the scheduler's own server does not run"))
	}
	return file, nil
}

func (f *configFile) blame(err error) error {
	if f.path == "" {
		return err
	}
	return fmt.Errorf("%s: %w", f.path, err)
}

// clientArgs returns the file's client and Lease settings as flags. Master applies
// them itself.
func (f *configFile) clientArgs() config.Args {
	connection, lease := f.ClientConnection, f.LeaderElection
	return config.Client{
		ClientConnection: config.ClientConnection{
			Kubeconfig: config.Path(connection.Kubeconfig), QPS: connection.QPS, Burst: int(connection.Burst),
			ContentType: connection.ContentType, AcceptContentTypes: connection.AcceptContentTypes,
		},
		LeaderElection: config.LeaderElection{
			LeaderElect: lease.LeaderElect, LeaseDuration: lease.LeaseDuration.Duration,
			RenewDeadline: lease.RenewDeadline.Duration, RetryPeriod: lease.RetryPeriod.Duration,
			ResourceLock: lease.ResourceLock, ResourceName: lease.ResourceName, ResourceNamespace: lease.ResourceNamespace,
		},
	}.AsArgs(func(field string) string { return f.path + " " + field })
}

// generate writes the file that upstream is given. The client's settings go in
// here because upstream ignores their flags once it has a file.
func (f *configFile) generate(dir, kubeconfig string, client *rest.Config) (path string, err error) {
	generated := f.DeepCopy()
	generated.ClientConnection = componentv1alpha1.ClientConnectionConfiguration{
		Kubeconfig: kubeconfig, QPS: client.QPS, Burst: int32(client.Burst),
		ContentType: client.ContentType, AcceptContentTypes: client.AcceptContentTypes,
	}
	generated.LeaderElection = componentv1alpha1.LeaderElectionConfiguration{LeaderElect: ptr.To(false)}
	generated.DebuggingConfiguration = componentv1alpha1.DebuggingConfiguration{EnableProfiling: ptr.To(false)}
	for i, extender := range generated.Extenders {
		// From -v=2 upstream logs its configuration, so a key goes in a file.
		if tls := extender.TLSConfig; tls != nil && len(tls.KeyData) > 0 {
			tls.KeyFile = filepath.Join(dir, fmt.Sprintf("extender-%d.key", i))
			if err := os.WriteFile(tls.KeyFile, tls.KeyData, 0o600); err != nil {
				return "", err
			}
			tls.KeyData = nil
		}
	}
	data, err := json.Marshal(generated)
	if err != nil {
		return "", err
	}
	path = filepath.Join(dir, "config.json")
	return path, os.WriteFile(path, data, 0o600)
}
