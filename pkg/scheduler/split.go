package scheduler

import (
	"fmt"
	"maps"
	"slices"

	componentv1alpha1 "k8s.io/component-base/config/v1alpha1"
	configv1 "k8s.io/kube-scheduler/config/v1"
	"sigs.k8s.io/yaml"

	"github.com/master/master/internal/components/builtin"
	"github.com/master/master/internal/scheduling/profiles"
	"github.com/master/master/internal/upstream/flags"
	"github.com/master/master/pkg/config"
)

// stockPort is where kube-scheduler serves health and metrics.
const stockPort = 10259

func configureUnit(unit *config.Config, master builtin.Master) {
	unit.Scheduler.Args = unit.Scheduler.Args.Override(master.Globals)
	unit.Status.SchedulerPort = master.Status.SchedulerPort
}

// stock describes a kube-scheduler that does this scheduler's work.
func (o Options) stock(request builtin.StockRequest) (builtin.Stock, error) {
	stock := builtin.Stock{Program: "kube-scheduler", Port: stockPort}
	given, _ := request.Settings.Args.Last("config")
	file, err := readConfigFile(given.Value)
	if err != nil {
		return stock, err
	}
	// kube-scheduler ignores its client flags once it has a file.
	file.ClientConnection = componentv1alpha1.ClientConnectionConfiguration(request.Settings.Connection)
	if o.SharedGPU || request.GPUExtender.Runs {
		if err := callGPUExtender(&stock, &file.KubeSchedulerConfiguration, request); err != nil {
			return stock, err
		}
	}
	for _, plugin := range slices.Sorted(maps.Keys(o.Plugins)) {
		stock.Lost = append(stock.Lost, "the plugin "+plugin+", which must come out of any profile in kube-scheduler.yaml")
	}
	text, err := yaml.Marshal(&file.KubeSchedulerConfiguration)
	if err != nil {
		return stock, err
	}
	stock.Flags = request.Settings.Args.
		Without(profiles.SharedGPUFlag, profiles.GPURuntimeClassFlag, stockSpreadFlag).
		Without("kubeconfig", "kube-api-qps", "kube-api-burst", "kube-api-content-type", "kube-api-accept-content-types").
		Override(flags.Defaults("config", request.Files.Add("kube-scheduler.yaml", text)))
	return stock, nil
}

// callGPUExtender makes the stock scheduler, which lacks our GPU plugin, call the GPU extender.
func callGPUExtender(stock *builtin.Stock, file *configv1.KubeSchedulerConfiguration, request builtin.StockRequest) error {
	extender := request.GPUExtender
	ca, err := request.Files.Copy(extender.CAFile)
	if err != nil {
		return err
	}
	stock.Lost = append(stock.Lost, "preemption for a share of a GPU")
	if !extender.Runs {
		stock.Notes = append(stock.Notes, fmt.Sprintf(
			"GPU pods will wait until %[1]s answers at %[2]s. Add %[1]s to the master's `with` first.", extender.Name, extender.URL))
	}
	return profiles.AddGPUExtender(file, extender.URL, configv1.ExtenderTLSConfig{
		ServerName: extender.ServerName, CAFile: ca, CertFile: request.ClientCertFile, KeyFile: request.ClientCertFile,
	})
}
