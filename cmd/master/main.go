// Command master is a whole Kubernetes control plane in one process.
package main

import (
	"os"

	_ "github.com/master/master/internal/cli/signals/early" // catches a signal that comes before main runs
	"github.com/master/master/pkg/start"
)

func main() { os.Exit(start.Main(start.Extensions{})) }
