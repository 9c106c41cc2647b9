package diagnose

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	registrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"

	"github.com/master/master/internal/kube/clientconfig"
)

var (
	errNoAPIServer = errors.New("this process has no API server")
	errNoCluster   = errors.New("the API server does not answer")
)

// connect reaches the API server as `master kubectl` does. It tries even if master is
// stopped, because the API server may run elsewhere.
func (d *Diagnosis) connect(ctx context.Context) {
	if d.badMetadata != nil {
		d.noCluster = errUnreadable
		return
	}
	if d.metadata.Kubeconfig == "" && !d.metadata.HasClusterKeys {
		d.noCluster = errNoAPIServer
		return
	}
	settings, err := clientconfig.LoadKubeconfig(cmp.Or(d.metadata.Kubeconfig, d.Dir.AdminKubeconfig()))
	if err != nil {
		d.noCluster = err
		return
	}
	settings.QPS, settings.Timeout, settings.UserAgent, settings.WarningHandler = -1, requestTimeout, "master-diagnose", rest.NoWarnings{}
	client, err := kubernetes.NewForConfig(settings)
	if err == nil {
		_, err = client.RESTClient().Get().AbsPath("/version").MaxRetries(0).DoRaw(ctx)
	}
	if d.noCluster = err; err == nil {
		d.cluster = client
	}
}

// get requests a path of the API server, and returns the body even with an error.
func (d *Diagnosis) get(ctx context.Context, path string) ([]byte, error) {
	return d.cluster.Discovery().RESTClient().Get().AbsPath(path).MaxRetries(0).DoRaw(ctx)
}

func (d *Diagnosis) checkAPIServer(ctx context.Context) []Finding {
	switch {
	case errors.Is(d.noCluster, errNoAPIServer), errors.Is(d.noCluster, errUnreadable):
		return skipped(d.noCluster)
	case apierrors.IsUnauthorized(d.noCluster):
		return problem("Check the clock and the certificates. `master certs rotate` reissues the administrator's.", "it refuses this master's credentials")
	case d.noCluster != nil:
		return problem("Fix the problems above. If the API server runs elsewhere, check its host, its load balancer and the network.", "it does not answer: %v", d.noCluster)
	}
	body, err := d.get(ctx, "/readyz")
	if err == nil {
		return healthy("ready")
	}
	var failing []string
	for line := range strings.Lines(string(body)) {
		if check, failed := strings.CutPrefix(line, "[-]"); failed {
			name, _, _ := strings.Cut(check, " ")
			failing = append(failing, name)
		}
	}
	return problem("If etcd fails, check its disk and its other members. The API server's log gives each check's reason.",
		"it is not ready: %s", cmp.Or(strings.Join(failing, ", "), err.Error()))
}

func (d *Diagnosis) checkAPIServices(ctx context.Context) (found []Finding) {
	if d.cluster == nil {
		return skipped(errNoCluster)
	}
	var list registrationv1.APIServiceList
	body, err := d.get(ctx, "/apis/apiregistration.k8s.io/v1/apiservices")
	if err == nil {
		err = json.Unmarshal(body, &list)
	}
	if err != nil {
		return skipped(fmt.Errorf("cannot list them: %w", err))
	}
	for _, api := range list.Items {
		for _, condition := range api.Status.Conditions {
			if service := api.Spec.Service; service != nil && condition.Type == registrationv1.Available && condition.Status != registrationv1.ConditionTrue {
				remedy := fmt.Sprintf("Repair what is behind the Service %s/%s, or run `master kubectl delete apiservice %s`. Until then, no namespace can finish being deleted.",
					service.Namespace, service.Name, api.Name)
				found = append(found, problem(remedy, "%s is unavailable (%s): %s", api.Name, condition.Reason, condition.Message)...)
			}
		}
	}
	return orHealthy(found, "none of %d is unavailable", len(list.Items))
}
