package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/kubernetes/pkg/util/taints"

	"github.com/master/master/internal/files/bundle"
	"github.com/master/master/internal/files/shell"
	"github.com/master/master/internal/kube/clientconfig"
	"github.com/master/master/internal/nodes"
)

func (a *app) tokenCommand() *cobra.Command {
	return group("token", "Manage the tokens with which nodes join", "  master token create --output ./worker",
		a.tokenCreateCommand(), a.tokenListCommand(), a.tokenDeleteCommand())
}

// withTokens runs a command's work with the administrator's client.
func (a *app) withTokens(command *cobra.Command, work func(context.Context, kubernetes.Interface) error) error {
	path, err := clusterKubeconfig(a.dir)
	if err != nil {
		return err
	}
	config, err := clientconfig.LoadKubeconfig(path)
	if err != nil {
		return err
	}
	config.Timeout, config.QPS = 30*time.Second, -1
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	if err = work(command.Context(), client); errors.Is(err, syscall.ECONNREFUSED) {
		return fmt.Errorf("the API server at %s is not running; start master, and let `master wait --components-only` return first", config.Host)
	}
	return err
}

func (a *app) tokenCreateCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "create",
		Short: "Create a token, and with --output all that a kubelet needs to join",
		Long: `Create a bootstrap token and print it. Any number of nodes can join with it until it expires.
With --output, write it into a set of files for a stock kubelet instead, and print what to do with them.`,
		Example: `  master token create --output ./worker
  master token create --valid-for 1h --description "rack 7"`,
		Args: exactly(),
	}
	lifetime := command.Flags().Duration("valid-for", 24*time.Hour, "how long the token is valid")
	description := command.Flags().String("description", "", "a `text` to know the token by")
	output := command.Flags().String("output", "", "write the kubelet's files to this new `directory`")
	taintTexts := command.Flags().StringArray("taint", nil, "with --output, a `KEY[=VALUE]:EFFECT` that the nodes register with (repeatable)")
	command.RunE = func(command *cobra.Command, _ []string) error {
		nodeTaints, removals, err := taints.ParseTaints(*taintTexts)
		switch {
		case *lifetime < time.Second:
			return usagef("--valid-for must be at least 1s: every token expires")
		case command.Flags().Changed("output") && *output == "":
			return usagef("--output is empty; name a directory")
		case err != nil || len(removals) > 0:
			return usagef("--taint: %w; want KEY[=VALUE]:EFFECT, such as dedicated=gpu:NoSchedule", cmp.Or(err, errors.New("it ends with a dash")))
		case len(nodeTaints) > 0 && *output == "":
			return usagef("--taint goes into the kubelet's files; add --output")
		}
		// Round up, because the expiry is stored in whole seconds and the token must last its
		// full lifetime.
		token := nodes.Token{Expires: time.Now().Add(*lifetime + time.Second).Truncate(time.Second), Description: *description}
		return a.withTokens(command, func(ctx context.Context, client kubernetes.Interface) error {
			if *output != "" {
				return a.writeKubeletFiles(command, client, token, *output, nodeTaints)
			}
			created, err := nodes.CreateToken(ctx, client, token.Expires, token.Description)
			if err == nil {
				fmt.Fprintln(command.OutOrStdout(), created)
			}
			return err
		})
	}
	return command
}

func (a *app) writeKubeletFiles(command *cobra.Command, client kubernetes.Interface, token nodes.Token, output string, nodeTaints []corev1.Taint) error {
	// The path is made absolute, so that scp cannot mistake it for a host or an option.
	dir, err := filepath.Abs(output)
	if err = cmp.Or(err, bundle.CheckEmpty(dir)); err != nil {
		return err
	}
	ctx, kubelet := command.Context(), nodes.Kubelet{Taints: nodeTaints}
	if kubelet.PKI, kubelet.Endpoint, err = a.issuer(command); err != nil {
		return err
	}
	if kubelet.DNS, err = nodes.FindDNS(ctx, client); err != nil {
		return err
	}
	if kubelet.Token, err = nodes.CreateToken(ctx, client, token.Expires, token.Description); err != nil {
		return err
	}
	token.ID, _ = nodes.TokenID(kubelet.Token)
	files, err := kubelet.Files()
	if err == nil {
		err = files.Write(dir)
	}
	if err != nil {
		return errors.Join(err, nodes.DeleteToken(ctx, client, token.ID))
	}
	fmt.Fprintf(command.OutOrStdout(), `Wrote %[1]s to %[2]s.
The token in them, %[3]s, admits nodes to %[4]s until %[5]s.

For each node, which needs containerd, the CNI plugins and a kubelet installed:

  ssh root@NODE mkdir -p %[6]s
  scp %[2]s/* root@NODE:%[6]s/
  ssh root@NODE systemctl enable --now %[7]s

If a node uses systemd-resolved, first add "resolvConf: /run/systemd/resolve/resolv.conf" to its kubelet.yaml.
Then watch them join:

  master kubectl get nodes --watch
`, strings.Join(files.Names(), ", "), shell.Join(dir), token.ID, kubelet.Endpoint, token.Expires.Format(time.RFC3339),
		nodes.InstallDir, path.Join(nodes.InstallDir, nodes.UnitFile))
	return nil
}

func (a *app) tokenListCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "list",
		Short:   "List the tokens, without their secrets",
		Example: "  master token list -o json",
		Args:    exactly(),
	}
	format := addOutputFlag(command)
	command.RunE = func(command *cobra.Command, _ []string) error {
		return a.withTokens(command, func(ctx context.Context, client kubernetes.Interface) error {
			tokens, err := nodes.ListTokens(ctx, client)
			if err != nil {
				return err
			}
			return printAs(command.OutOrStdout(), *format, tokenList{tokens}, printTokens)
		})
	}
	return command
}

type tokenList struct {
	Tokens []nodes.Token `json:"tokens"`
}

func printTokens(out io.Writer, list tokenList) {
	fmt.Fprintln(out, "ID\tEXPIRES\tDESCRIPTION")
	for _, token := range list.Tokens {
		expires := token.Expires.Format(time.RFC3339)
		if token.Expires.IsZero() {
			expires = "never"
		} else if token.Expires.Before(time.Now()) {
			expires = "expired"
		}
		fmt.Fprintf(out, "%s\t%s\t%s\n", token.ID, expires, cell(token.Description))
	}
}

func (a *app) tokenDeleteCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "delete ID",
		Short:   "Delete a token, so that no more nodes join with it",
		Long:    "Delete a token, named by its ID or given whole. Nodes that have joined with it stay.",
		Example: "  master token delete 07401b",
		Args:    exactly("ID"),
		RunE: func(command *cobra.Command, args []string) error {
			id, ok := nodes.TokenID(strings.TrimSpace(args[0]))
			if !ok {
				// The error does not quote the argument, which may be most of a token.
				return usagef("ID must be the six characters that `master token list` shows, or a whole token")
			}
			return a.withTokens(command, func(ctx context.Context, client kubernetes.Interface) error {
				err := nodes.DeleteToken(ctx, client, id)
				if err == nil {
					fmt.Fprintf(command.OutOrStdout(), "Deleted the token %s\n", id)
				}
				return err
			})
		},
	}
}
