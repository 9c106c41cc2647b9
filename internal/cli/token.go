package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/kubernetes"

	"github.com/master/master/internal/kube/clientconfig"
	"github.com/master/master/internal/nodes"
	"github.com/master/master/internal/process/control"
)

func (a *app) tokenCommand() *cobra.Command {
	return group("token", "Manage the tokens with which nodes join", "  master token create --print-join-command",
		a.tokenCreateCommand(), a.tokenListCommand(), a.tokenDeleteCommand())
}

// withTokens runs a command's work with the administrator's client.
func (a *app) withTokens(command *cobra.Command, work func(context.Context, nodes.Publisher) error) error {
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
	if err = work(command.Context(), nodes.Publisher{Admin: config, Client: client}); errors.Is(err, syscall.ECONNREFUSED) {
		return fmt.Errorf("the API server at %s is not running; start master, and let `master wait --components-only` return first", config.Host)
	}
	return err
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
		return a.withTokens(command, func(ctx context.Context, publisher nodes.Publisher) error {
			tokens, err := nodes.ListTokens(ctx, publisher.Client)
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
		} else if token.Expired() {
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
			return a.withTokens(command, func(ctx context.Context, publisher nodes.Publisher) error {
				err := a.deleteToken(ctx, publisher, id)
				if err == nil {
					fmt.Fprintf(command.OutOrStdout(), "Deleted the token %s\n", id)
				}
				return err
			})
		},
	}
}

// deleteToken also withdraws cluster-info from anonymous callers, if this was the last token.
func (a *app) deleteToken(ctx context.Context, publisher nodes.Publisher, id string) error {
	if err := nodes.DeleteToken(ctx, publisher.Client, id); err != nil {
		return err
	}
	if cluster, err := a.cluster(ctx); err == nil {
		_ = publisher.Repair(ctx, cluster) // the master repeats this, and reports a failure in its status
	}
	return nil
}

// cluster asks the running process, because only it knows the settings in force.
func (a *app) cluster(ctx context.Context) (nodes.Cluster, error) {
	return control.Call[nodes.Cluster](ctx, control.Client{Dir: a.dir}, http.MethodGet, "/cluster")
}
