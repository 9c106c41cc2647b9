package plane

import (
	"maps"
	"slices"

	"sigs.k8s.io/yaml"

	"github.com/master/master/internal/bundle"
	"github.com/master/master/internal/locked"
	"github.com/master/master/internal/scheduler"
	"github.com/master/master/internal/upstream/flags"
)

func (p *Plane) stockScheduler(settings locked.Settings, files *bundle.Builder) (Stock, error) {
	stock := Stock{Program: "kube-scheduler", Port: 10259}
	given, _ := settings.Args.Last("config")
	cfg, err := scheduler.StockConfig(given.Value, settings.Connection)
	if err != nil {
		return stock, err
	}
	if err := p.shareGPUsInStock(&stock, cfg, files); err != nil {
		return stock, err
	}
	for _, plugin := range slices.Sorted(maps.Keys(p.extensions.SchedulerPlugins)) {
		stock.Lost = append(stock.Lost, "the plugin "+plugin+", which must come out of any profile in kube-scheduler.yaml")
	}
	text, err := yaml.Marshal(cfg)
	if err != nil {
		return stock, err
	}
	stock.Flags = settings.Args.
		Without(sharedGPUSetting, "kubeconfig", "kube-api-qps", "kube-api-burst", "kube-api-content-type", "kube-api-accept-content-types").
		Override(flags.Defaults("config", files.Add("kube-scheduler.yaml", text)))
	return stock, nil
}
