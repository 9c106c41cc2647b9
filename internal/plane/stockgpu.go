package plane

import (
	"fmt"
	"path/filepath"

	configv1 "k8s.io/kube-scheduler/config/v1"

	"github.com/master/master/internal/bundle"
	"github.com/master/master/internal/gpuextender"
	"github.com/master/master/internal/pki"
	"github.com/master/master/internal/scheduler"
)

// shareGPUsInStock has a stock scheduler, which lacks our plugin, call the GPU extender.
func (p *Plane) shareGPUsInStock(stock *Stock, file *configv1.KubeSchedulerConfiguration, files *bundle.Builder) error {
	if !p.Config.Scheduler.SharedGPU && !p.Runs(gpuextender.Name) {
		return nil
	}
	ca, err := files.Copy(p.PKI().CACert(pki.ServingCA))
	if err != nil {
		return err
	}
	url := httpsURL(p.Advertised.String(), p.Config.GPUExtender.Port)
	stock.Lost = append(stock.Lost, "preemption for a share of a GPU")
	if !p.Runs(gpuextender.Name) {
		stock.Notes = append(stock.Notes, fmt.Sprintf(
			"GPU pods will wait until %[1]s answers at %[2]s. Add %[1]s to the master's `with` first.", gpuextender.Name, url))
	}
	// The unit's own credentials, which its kubeconfig names too.
	client := filepath.Join(files.Dir, scheduler.Name+"-client.pem")
	return gpuextender.AddTo(file, url, configv1.ExtenderTLSConfig{ServerName: StatusName, CAFile: ca, CertFile: client, KeyFile: client})
}
