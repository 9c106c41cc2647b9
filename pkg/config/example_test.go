package config_test

import (
	"fmt"

	"github.com/master/master/pkg/config"
)

func Example() {
	cfg := config.Default()
	cfg.Scheduler.Args = config.Args{{Name: "kube-api-qps", Value: "100"}}
	cfg.SecurePort = 70000
	cfg.SetOrigin("securePort", "my program")
	fmt.Println(cfg.Validate())
	// Output: my program: securePort: want a port from 1 to 65535, not 70000
}

func ExampleArgs_Override() {
	file := config.Args{{Name: "controllers", Value: "*"}, {Name: "cluster-name", Value: "prod"}}
	commandLine := config.Args{{Name: "controllers", Value: "job"}}
	fmt.Println(file.Override(commandLine))
	// Output: [--cluster-name=prod --controllers=job]
}
