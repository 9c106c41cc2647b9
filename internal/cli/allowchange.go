package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/master/master/internal/files/suggest"
	"github.com/master/master/internal/process/claim"
)

func (a *app) allowChangeCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "allow-change SETTING...",
		Short: "Let the next start change the cluster's datastore or address ranges",
		Long: `master refuses a start that contradicts where the cluster keeps its data, or its address
ranges. This command lifts that check for datastore, serviceCIDRs or podCIDRs, until a start
has worked. It moves and deletes no data. The master must be stopped.`,
		Example:   "  master allow-change podCIDRs",
		ValidArgs: claim.IdentityParts,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 {
				return fmt.Errorf("SETTING is missing; name any of %s", strings.Join(claim.IdentityParts, ", "))
			}
			for _, name := range args {
				if !slices.Contains(claim.IdentityParts, name) {
					return fmt.Errorf("there is no setting %q%s", name, suggest.Among(name, claim.IdentityParts))
				}
			}
			return nil
		},
		RunE: func(command *cobra.Command, args []string) error {
			if _, err := a.clusterKeys(); err != nil {
				return err
			}
			lock, err := a.lockStopped()
			if err != nil {
				return err
			}
			defer lock.Release()
			if _, err := lock.FinishReplacement(); err != nil {
				return err
			}
			if err := claim.AllowChange(a.dir, args); err != nil {
				return err
			}
			fmt.Fprintf(command.OutOrStdout(), "The next start that works decides the cluster's %s.\n", strings.Join(args, " and "))
			return nil
		},
	}
}
