//go:build modules

// Package modules is never compiled. k8s.io/kubernetes names its staging
// modules at v0.0.0, so go.mod must require each at a real version; these
// imports stop `go mod tidy` from dropping the ones that nothing else uses.
package modules

import (
	_ "k8s.io/cli-runtime/pkg/printers"
	_ "k8s.io/code-generator/pkg/util"
	_ "k8s.io/cri-streaming/pkg/streaming/portforward"
	_ "k8s.io/sample-apiserver/pkg/apis/wardle"
)
