package cli

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	authuser "k8s.io/apiserver/pkg/authentication/user"

	"github.com/master/master/internal/pki"
	"github.com/master/master/internal/wiring"
)

func (a *app) kubeconfigCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "kubeconfig USER",
		Short: "Print a kubeconfig with a new client certificate",
		Long: `Print a self-contained kubeconfig for USER. It grants nothing by itself: bind the user
or a group with RBAC. Kubernetes cannot revoke a certificate, so keep its life short.`,
		Example: "  master kubeconfig ada --group developers --valid-for 720h > ada.kubeconfig",
		Args:    exactly("USER"),
	}
	groups := command.Flags().StringArray("group", nil, "a `group` of the user (repeatable)")
	lifetime := command.Flags().Duration("valid-for", pki.DefaultLifetime, "how long the certificate is valid")
	command.RunE = func(command *cobra.Command, args []string) error {
		user := args[0]
		if user == "" || *lifetime <= 0 {
			return usagef("USER must not be empty, and --valid-for must be above zero")
		}
		store, endpoint, err := a.issuer(command)
		if err != nil {
			return err
		}
		credential, err := store.Issue(pki.Leaf{Authority: pki.ClientCA, User: user, Groups: *groups, Lifetime: *lifetime})
		if err != nil {
			return err
		}
		kubeconfig, err := store.PortableKubeconfig(endpoint, user, credential)
		if err != nil {
			return err
		}
		if slices.Contains(*groups, authuser.SystemPrivilegedGroup) {
			fmt.Fprintf(command.ErrOrStderr(), "Warning: RBAC cannot limit or revoke the group %s. This certificate has full access until it expires, "+
				"or until `master certs rotate-ca` replaces the client CA. Prefer a group that you bind to the ClusterRole cluster-admin.\n", authuser.SystemPrivilegedGroup)
		}
		_, err = command.OutOrStdout().Write(kubeconfig)
		return err
	}
	return command
}

// issuer returns the cluster's keys and URL, for a command that makes files for
// another host. It warns when no other host could use them.
func (a *app) issuer(command *cobra.Command) (store pki.Store, endpoint string, err error) {
	if store, err = a.clusterKeys(); err != nil {
		return "", "", err
	}
	metadata, err := a.dir.ReadMetadata()
	if err != nil {
		return "", "", err
	}
	if wiring.IsLoopbackURL(metadata.Endpoint) {
		fmt.Fprintf(command.ErrOrStderr(), "Note: the cluster's address, %s, works on this host only. For others, start master with --bind-address or --endpoint.\n", metadata.Endpoint)
	}
	return store, metadata.Endpoint, nil
}

func (a *app) clusterKeys() (pki.Store, error) {
	metadata, err := a.dir.ReadMetadata()
	if err == nil && !metadata.HasClusterKeys {
		err = fmt.Errorf("%s holds no cluster's keys; run this where the API server runs, after its first start, or name its directory with --data-dir", a.dir)
	}
	return pki.Store(a.dir.PKI()), err
}
