// Command master is a whole Kubernetes control plane in one process.
package main

import (
	"os"

	"github.com/master/master/internal/cli"
	"github.com/master/master/internal/plane"
)

func main() { os.Exit(cli.Main(plane.Extensions{})) }
