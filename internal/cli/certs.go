package cli

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/master/master/internal/pki"
	"github.com/master/master/internal/pki/rotation"
	"github.com/master/master/internal/process/control"
)

func (a *app) certsCommand() *cobra.Command {
	return group("certs", "See when certificates expire, reissue them, or replace a CA", "  master certs list", a.certsListCommand(), a.certsRotateCommand(), a.rotateCACommand())
}

func (a *app) certsListCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "list",
		Short: "Show when each certificate expires",
		Long: `Show the certificate authorities, the certificates that master manages and renews by
itself, and those that it has issued to others, whose holders need a new one in time.`,
		Example: "  master certs list -o json",
		Args:    exactly(),
	}
	format := addOutputFlag(command)
	command.RunE = func(command *cobra.Command, _ []string) error {
		store, err := a.clusterKeys()
		if err != nil {
			return err
		}
		certificates, err := store.Certificates()
		if err != nil {
			return err
		}
		return printAs(command.OutOrStdout(), *format, certificates, func(out io.Writer, certificates []pki.Certificate) {
			printCertificates(out, certificates)
			for _, line := range rotation.InProgress(store) {
				fmt.Fprintf(out, "\n%s\n", line)
			}
		})
	}
	return command
}

func printCertificates(out io.Writer, certificates []pki.Certificate) {
	fmt.Fprintln(out, "NAME\tKIND\tSUBJECT\tGROUPS\tEXPIRES\tLEFT")
	for _, c := range certificates {
		left := "expired"
		if remaining := time.Until(c.NotAfter); remaining > 0 {
			left = duration.HumanDuration(remaining)
		}
		fmt.Fprintf(out, "%s\t%s\t%s\t%s\t%s\t%s\n",
			cell(c.Name), c.Kind, cell(c.Subject), cell(strings.Join(c.Groups, ",")), c.NotAfter.UTC().Format(time.RFC3339), left)
	}
}

func (a *app) certsRotateCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "rotate",
		Short: "Give each of master's own certificates a new key",
		Long: `Reissue the certificates that master manages, admin.kubeconfig included. A running
master takes them up within seconds, with no restart. The authorities stay, and
Kubernetes cannot revoke: the old certificates are valid until they expire.
To lock out a leaked certificate, use "master certs rotate-ca".`,
		Example: "  master certs rotate",
		Args:    exactly(),
		RunE: func(command *cobra.Command, _ []string) error {
			names, err := control.Call[[]string](command.Context(), a.client(), http.MethodPost, "/certs/rotate")
			note := ""
			if errors.Is(err, control.ErrNotRunning) {
				names, err = a.rotateOffline()
				note = "The next start puts the administrator's in admin.kubeconfig.\n"
			}
			if err != nil {
				return err
			}
			fmt.Fprintf(command.OutOrStdout(), "Reissued %s.\n%s", strings.Join(names, ", "), note)
			return nil
		},
	}
}

// rotateOffline rotates the certificates of a stopped master. It uses the default
// lifetime, and the next start corrects that if another lifetime is configured.
func (a *app) rotateOffline() ([]string, error) {
	store, err := a.clusterKeys()
	if err != nil {
		return nil, err
	}
	lock, err := a.dir.LockAsOwner()
	if err != nil {
		return nil, err
	}
	defer lock.Release()
	return store.Rotate(nil, pki.DefaultLifetime)
}
