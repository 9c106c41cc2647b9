package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/kubernetes/pkg/util/taints"

	"github.com/master/master/internal/files/bundle"
	"github.com/master/master/internal/files/shell"
	"github.com/master/master/internal/nodes"
	"github.com/master/master/pkg/config"
)

func (a *app) tokenCreateCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "create",
		Short: "Create a token, and print the command that joins a node with it",
		Long: `Create a bootstrap token and print it. Any number of nodes can join with it until it expires.
With --print-join-command, print the kubeadm command that joins a node instead.
With --output, write the token into a set of files for a kubelet without kubeadm, and print what to do with them.`,
		Example: `  master token create --print-join-command
  master token create --output ./worker
  master token create --valid-for 1h --description "rack 7"`,
		Args: exactly(),
	}
	lifetime := command.Flags().Duration("valid-for", 24*time.Hour, "how long the token is valid")
	description := command.Flags().String("description", "", "a `text` to know the token by")
	printJoin := command.Flags().Bool("print-join-command", false, "print the kubeadm command to run on each node")
	output := command.Flags().String("output", "", "write the kubelet's files to this new `directory`")
	taintTexts := command.Flags().StringArray("taint", nil, "with --output, a `KEY[=VALUE]:EFFECT` that the nodes register with (repeatable)")
	command.RunE = func(command *cobra.Command, _ []string) error {
		nodeTaints, removals, err := taints.ParseTaints(*taintTexts)
		switch {
		case *lifetime < time.Second:
			return usagef("--valid-for must be at least 1s: every token expires")
		case command.Flags().Changed("output") && *output == "":
			return usagef("--output is empty; name a directory")
		case *printJoin && *output != "":
			return usagef("--print-join-command is for kubeadm, and --output is for a kubelet without it; choose one")
		case err != nil || len(removals) > 0:
			return usagef("--taint: %w; want KEY[=VALUE]:EFFECT, such as dedicated=gpu:NoSchedule", cmp.Or(err, errors.New("it ends with a dash")))
		case len(nodeTaints) > 0 && *output == "":
			return usagef("--taint goes into the kubelet's files; add --output, or run `master kubectl taint` once the node has joined")
		}
		return a.withTokens(command, func(ctx context.Context, publisher nodes.Publisher) error {
			// Round up, because the expiry is stored in whole seconds and the token must last its
			// full lifetime.
			c := tokenCreation{a, command, publisher, time.Now().Add(*lifetime + time.Second).Truncate(time.Second), *description}
			switch {
			case *printJoin:
				return c.printJoinCommand(ctx)
			case *output != "":
				return c.writeKubeletFiles(ctx, *output, nodeTaints)
			}
			return c.create(ctx, func(token, _ string) error {
				_, err := c.publishOrAllow(ctx)
				if err == nil {
					_, err = fmt.Fprintln(command.OutOrStdout(), token)
				}
				return err
			})
		})
	}
	return command
}

// tokenCreation is one run of `master token create`.
type tokenCreation struct {
	*app
	command     *cobra.Command
	publisher   nodes.Publisher
	expires     time.Time
	description string
}

// create makes a token, and deletes it again if deliver fails to get it to the user.
func (c tokenCreation) create(ctx context.Context, deliver func(token, id string) error) error {
	token, err := nodes.CreateToken(ctx, c.publisher.Client, c.expires, c.description)
	if err != nil {
		return err
	}
	id, _ := nodes.TokenID(token)
	if err := deliver(token, id); err != nil {
		return errors.Join(err, c.deleteToken(context.WithoutCancel(ctx), c.publisher, id))
	}
	return nil
}

// publishOrAllow returns the cluster's domain. If it cannot publish all that kubeadm needs, it
// settles for what a kubelet needs to use the token without kubeadm.
func (c tokenCreation) publishOrAllow(ctx context.Context) (domain string, err error) {
	cluster, unpublished := c.cluster(ctx)
	if unpublished == nil {
		unpublished = c.publisher.Update(ctx, cluster)
	}
	if unpublished != nil {
		if err := nodes.AllowJoining(ctx, c.publisher.Admin); err != nil {
			return "", err
		}
		fmt.Fprintf(c.command.ErrOrStderr(), "Note: `kubeadm join` may not work, because its settings were not published: %v\n", unpublished)
	}
	return cluster.Domain, nil
}

func (c tokenCreation) printJoinCommand(ctx context.Context) error {
	if _, _, err := c.issuer(c.command); err != nil {
		return err
	}
	cluster, err := c.cluster(ctx)
	if err != nil {
		return err
	}
	return c.create(ctx, func(token, id string) error {
		words, err := cluster.JoinCommand(token)
		if err = cmp.Or(err, c.publisher.Update(ctx, cluster)); err != nil {
			return err
		}
		if err := nodes.AwaitDiscovery(ctx, c.publisher.Admin, id); err != nil {
			return err
		}
		_, err = fmt.Fprintln(c.command.OutOrStdout(), shell.Join(words...))
		return err
	})
}

func (c tokenCreation) writeKubeletFiles(ctx context.Context, output string, nodeTaints []corev1.Taint) error {
	// The path is made absolute, so that scp cannot mistake it for a host or an option.
	dir, err := filepath.Abs(output)
	if err = cmp.Or(err, bundle.CheckEmpty(dir)); err != nil {
		return err
	}
	kubelet := nodes.Kubelet{Taints: nodeTaints}
	if kubelet.PKI, kubelet.Endpoint, err = c.issuer(c.command); err != nil {
		return err
	}
	if kubelet.DNS, err = nodes.FindDNS(ctx, c.publisher.Client); err != nil {
		return err
	}
	return c.create(ctx, func(token, id string) error {
		domain, err := c.publishOrAllow(ctx)
		if err != nil {
			return err
		}
		kubelet.Token, kubelet.Domain = token, cmp.Or(domain, config.Default().ClusterDomain)
		if domain == "" {
			fmt.Fprintf(c.command.ErrOrStderr(), "Note: the cluster's domain is unknown, so kubelet.yaml has %s; correct it if you have set clusterDomain.\n", kubelet.Domain)
		}
		files, err := kubelet.Files()
		if err == nil {
			err = files.Write(dir)
		}
		if err != nil {
			return err
		}
		fmt.Fprintf(c.command.OutOrStdout(), kubeletSteps, strings.Join(files.Names(), ", "), shell.Join(dir), id, kubelet.Endpoint,
			c.expires.Format(time.RFC3339), nodes.InstallDir, path.Join(nodes.InstallDir, nodes.UnitFile))
		return nil
	})
}

const kubeletSteps = `Wrote %[1]s to %[2]s.
The token in them, %[3]s, admits nodes to %[4]s until %[5]s.

For each node, which needs containerd, the CNI plugins and a kubelet installed:

  ssh root@NODE mkdir -p %[6]s
  scp %[2]s/* root@NODE:%[6]s/
  ssh root@NODE systemctl enable --now %[7]s

If a node uses systemd-resolved, first add "resolvConf: /run/systemd/resolve/resolv.conf" to its kubelet.yaml.
Then watch them join:

  master kubectl get nodes --watch
`
