package cli

import (
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/master/master/internal/components"
	"github.com/master/master/internal/migration/adopt"
	"github.com/master/master/internal/storage/datadir"
	"github.com/master/master/internal/wiring"
	"github.com/master/master/pkg/config"
)

func (a *app) adoptCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "adopt DIR",
		Short: "Make a stopped kubeadm control plane this data directory's cluster",
		Long: `Copy the keys and the data of a stopped kubeadm control plane to the data directory, and write
its flags to a configuration file. DIR is kubeadm's directory, usually /etc/kubernetes. Its static
pod manifests may be in manifests/ or in manifests.stopped/. An external etcd is kept as it is.

No file of kubeadm's is changed, so going back is starting the old programs. An interrupted run can
be repeated. Begin with --dry-run, which works while the cluster runs and prints every step.`,
		Example: `  master adopt /etc/kubernetes --output /etc/master/master.yaml --dry-run
  master adopt /etc/kubernetes --output /etc/master/master.yaml`,
		Args: exactly("DIR"),
	}
	output := command.Flags().String("output", "", "write master's configuration to this `file` (required)")
	snapshot := command.Flags().String("etcd-snapshot", "", "read the data from this `file`, which etcdctl saved, instead of etcd's directory")
	dryRun := command.Flags().Bool("dry-run", false, "print the plan and each flag that is left out, and write nothing")
	command.RunE = func(command *cobra.Command, args []string) error {
		switch {
		case args[0] == "":
			return usagef("DIR is empty; name kubeadm's directory, usually /etc/kubernetes")
		case *output == "-" || *output == "" && !*dryRun:
			return usagef("--output must name the configuration file to write, such as /etc/master/master.yaml")
		case *snapshot == "" && command.Flags().Changed("etcd-snapshot"):
			return usagef("--etcd-snapshot is empty; name a file, or leave it out to read etcd's directory")
		case *output == "":
			*output = "master.yaml"
		}
		options := adopt.Options{KubeadmDir: args[0], EtcdSnapshot: *snapshot, Dir: a.dir, Output: *output}
		if err := makeAbsolute(&options.KubeadmDir, &options.EtcdSnapshot, &options.Output); err != nil {
			return err
		}
		return a.adopt(command, options, *dryRun)
	}
	return command
}

func makeAbsolute(paths ...*string) (err error) {
	for _, path := range paths {
		if *path != "" && err == nil {
			*path, err = filepath.Abs(*path)
		}
	}
	return err
}

func (a *app) adopt(command *cobra.Command, options adopt.Options, dryRun bool) error {
	ctx, stop := untilSignal(command)
	defer stop()
	var plan *adopt.Plan
	err := withScratchDir(func(scratch datadir.Dir) (err error) {
		options.Resolve = func(cfg *config.Config) (components.List, error) {
			spec, err := wiring.Resolve(cfg, scratch, a.extensions)
			if err != nil {
				return nil, err
			}
			return spec.Components, nil
		}
		options.Validate = func(cfg *config.Config) error {
			_, err := a.validate(command, cfg, scratch)
			return err
		}
		plan, err = adopt.NewPlan(ctx, options)
		return err
	})
	if err != nil {
		return err
	}
	defer plan.Close()
	if plan.Running != nil && !dryRun {
		return plan.Running
	}
	out := command.OutOrStdout()
	plan.PrintFindings(out)
	if dryRun {
		plan.PrintDryRun(out)
	} else if err := plan.Apply(ctx, out); err != nil {
		return err
	}
	plan.PrintNextSteps(out, !dryRun)
	return nil
}
