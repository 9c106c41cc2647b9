package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/master/master/internal/files/abridge"
	"github.com/master/master/internal/files/configfile"
	"github.com/master/master/internal/migration/importer"
	"github.com/master/master/internal/storage/datadir"
	"github.com/master/master/pkg/config"
)

// maxOmissionsShown is far more than a real file has, because each omission needs a decision.
const maxOmissionsShown = 500

func (a *app) configImportCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "import FILE",
		Short: "Convert a kubeadm, k3s or OpenShift 3 configuration",
		Long: `Convert a kubeadm ClusterConfiguration, k3s's config.yaml with the drop-ins in config.yaml.d,
or an OpenShift 3 master-config.yaml, and print the result.
Whatever is not carried over is listed on standard error, with the reason.
Run it on a host that has the files that the configuration names.`,
		Example: `  master config import kubeadm.yaml > master.yaml
  master config import /etc/rancher/k3s/config.yaml > master.yaml`,
		Args: exactly("FILE"),
		RunE: func(command *cobra.Command, args []string) error {
			return withScratchDir(func(scratch datadir.Dir) error {
				cfg, omitted, err := importer.Import(args[0], func(cfg *config.Config) error {
					_, err := a.validate(command, cfg, scratch)
					return err
				})
				if err != nil {
					return usageError{err}
				}
				text, err := configfile.Marshal(cfg, "")
				if err != nil {
					return err
				}
				for _, omission := range abridge.List(omitted, maxOmissionsShown) {
					fmt.Fprintln(command.ErrOrStderr(), "Not carried over:", omission)
				}
				if cfg.Origin("bindAddress") == config.OriginDefault {
					fmt.Fprintln(command.ErrOrStderr(), "Note: master listens on loopback only; add `bindAddress: 0.0.0.0` for other hosts.")
				}
				_, err = command.OutOrStdout().Write(text)
				return err
			})
		},
	}
}
