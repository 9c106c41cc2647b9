package collectors

import (
	"reflect"
	"sync"
	_ "unsafe" // for go:linkname

	"k8s.io/component-base/metrics"

	// These packages define the linked variables.
	_ "k8s.io/kube-aggregator/pkg/apiserver"
	_ "k8s.io/kubernetes/pkg/controller/resourceclaim/metrics"
	_ "k8s.io/kubernetes/pkg/controller/volume/attachdetach/metrics"
	_ "k8s.io/kubernetes/pkg/controller/volume/persistentvolume/metrics"
	_ "k8s.io/kubernetes/pkg/controller/volume/selinuxwarning"
)

//go:linkname aggregatorGuard k8s.io/kube-aggregator/pkg/apiserver.registerIntoLegacyRegistryOnce
var aggregatorGuard sync.Once

//go:linkname resourceClaimGuard k8s.io/kubernetes/pkg/controller/resourceclaim/metrics.registerMetrics
var resourceClaimGuard sync.Once

//go:linkname attachDetachGuard k8s.io/kubernetes/pkg/controller/volume/attachdetach/metrics.registerMetrics
var attachDetachGuard sync.Once

//go:linkname volumeGuard k8s.io/kubernetes/pkg/controller/volume/persistentvolume/metrics.registerMetrics
var volumeGuard sync.Once

//go:linkname seLinuxGuard k8s.io/kubernetes/pkg/controller/volume/selinuxwarning.registerMetrics
var seLinuxGuard sync.Once

// guards holds, by the package of each collector that reads an attempt's state,
// the sync.Once that keeps the next attempt from registering a new collector.
var guards = map[string]*sync.Once{
	"k8s.io/kube-aggregator/pkg/controllers/status/metrics":            &aggregatorGuard,
	"k8s.io/kubernetes/pkg/controller/resourceclaim":                   &resourceClaimGuard,
	"k8s.io/kubernetes/pkg/controller/volume/attachdetach/metrics":     &attachDetachGuard,
	"k8s.io/kubernetes/pkg/controller/volume/persistentvolume/metrics": &volumeGuard,
	"k8s.io/kubernetes/pkg/controller/volume/selinuxwarning":           &seLinuxGuard,
}

// guardOf returns nil for a collector that stays valid for the life of the process.
func guardOf(collector metrics.StableCollector) *sync.Once {
	return guards[reflect.Indirect(reflect.ValueOf(collector)).Type().PkgPath()]
}
