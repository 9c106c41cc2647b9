package builtin

import (
	"github.com/master/master/internal/files/bundle"
	"github.com/master/master/internal/kube/clientconfig"
	"github.com/master/master/internal/pki"
	"github.com/master/master/pkg/config"
)

// Master holds the settings that a unit may inherit from the master that it is split from.
type Master struct {
	// Globals are the process-wide flags, other than feature gates, that were
	// taken out of the components' args.
	Globals config.Args
	Status  config.Status
}

// StockRequest asks a component how the stock program would run in its place.
type StockRequest struct {
	// Settings are the component's, with the stock program's kubeconfig.
	Settings clientconfig.Settings
	// Files receives the files that the program's flags name.
	Files *bundle.Builder
	// ClientCertFile will hold the program's client certificate and key.
	ClientCertFile string
	GPUExtender    GPUExtender
	// Issue returns the file that will hold a new certificate like leaf, with its key.
	Issue func(leaf pki.Leaf) (path string)
	// Replaced names the flags that the caller sets itself.
	Replaced []string
}

// GPUExtender says how a stock scheduler reaches the master's GPU extender.
type GPUExtender struct {
	// Runs is false if the extender is not enabled.
	Runs       bool
	Name, URL  string
	ServerName string
	// CAFile is on the master's host.
	CAFile string
}

// Stock is an upstream program that can take a component's place.
type Stock struct {
	Program string
	// Port is where the program serves health and metrics by default. It is zero
	// for a group of controllers, whose program may run beside the main one.
	Port  int
	Flags config.Args
	// Lost lists the features of master that the stock program lacks.
	Lost []string
	// Notes are further things for the operator to do or know.
	Notes []string
}
