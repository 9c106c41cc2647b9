package cli

import (
	"fmt"
	"io"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/master/master/internal/upstream/version"
)

type versions struct {
	Master     string `json:"master"`
	Kubernetes string `json:"kubernetes"`
	Etcd       string `json:"etcd"`
	Go         string `json:"go"`
}

func versionCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "version",
		Short:   "Print the versions of master, Kubernetes and etcd",
		Example: "  master version -o json",
		Args:    exactly(),
	}
	format := addOutputFlag(command)
	command.RunE = func(command *cobra.Command, _ []string) error {
		built := versions{version.Master(), version.Kubernetes(), version.Etcd(), runtime.Version()}
		return printAs(command.OutOrStdout(), *format, built, func(out io.Writer, v versions) {
			fmt.Fprintf(out, "master\t%s\nKubernetes\t%s\netcd\t%s\nGo\t%s\n", v.Master, v.Kubernetes, v.Etcd, v.Go)
		})
	}
	return command
}
