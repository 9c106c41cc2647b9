package cli

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/master/master/internal/files/suggest"
	"github.com/master/master/internal/pki/keyrotation"
	"github.com/master/master/internal/process/control"
)

func (a *app) keysCommand() *cobra.Command {
	return group("keys", "Replace the key of Secrets or of service-account tokens", "  master keys rotate encryption", a.keysRotateCommand(), a.keysDropCommand())
}

func (a *app) keysRotateCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "rotate encryption|service-account",
		Short: "Replace a key of a running master",
		Long: `Replace a key of a running master, whose API server restarts up to three times.

  encryption       rewrites every Secret with a new key, and then drops the old key
  service-account  signs new tokens with a new key; old tokens stay valid until they expire

If another master or a unit needs the changed file, the command says where to copy it
and exits with 1. Run it again to continue, as after any interruption.`,
		Example: "  master keys rotate encryption\n  master keys rotate service-account",
	}
	takeKey(command, keyrotation.Encryption, keyrotation.ServiceAccount)
	run := a.keySteps(command)
	command.RunE = func(command *cobra.Command, args []string) error {
		err := run(func(first bool) string {
			return "/keys/rotate?" + url.Values{"key": {args[0]}, "first": {strconv.FormatBool(first)}}.Encode()
		})
		if err == nil {
			fmt.Fprintln(command.OutOrStdout(), "No earlier backup has the new key, so make one now. Earlier snapshots still restore, with the keys of their time.")
		}
		return err
	}
	return command
}

func (a *app) keysDropCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "drop service-account",
		Short: "Refuse the tokens of earlier service-account keys",
		Long: `Refuse every token that an earlier service-account key has signed. This ends the use of
a key that has leaked, after "master keys rotate service-account".`,
		Example: "  master keys drop service-account",
	}
	takeKey(command, keyrotation.ServiceAccount)
	force := command.Flags().Bool("force", false, "drop the keys even if pods or Secrets may still hold their tokens")
	run := a.keySteps(command)
	command.RunE = func(*cobra.Command, []string) error {
		return run(func(bool) string { return "/keys/drop?force=" + strconv.FormatBool(*force) })
	}
	return command
}

// takeKey makes a command require one of the keys as its argument.
func takeKey(command *cobra.Command, kinds ...keyrotation.Kind) {
	for _, kind := range kinds {
		command.ValidArgs = append(command.ValidArgs, string(kind))
	}
	command.Args = cobra.MatchAll(exactly(strings.Join(command.ValidArgs, " or ")), func(_ *cobra.Command, args []string) error {
		if !slices.Contains(command.ValidArgs, args[0]) {
			return fmt.Errorf("there is no key %q%s", args[0], suggest.Among(args[0], command.ValidArgs))
		}
		return nil
	})
}

// keySteps adds --timeout to a command. It returns a function that has the process take one
// step after another, and prints each.
func (a *app) keySteps(command *cobra.Command) func(route func(first bool) string) error {
	timeout := command.Flags().Duration("timeout", time.Hour, "stop after this long; the command can then be run again")
	return func(route func(first bool) string) error {
		if *timeout <= 0 {
			return usagef("--timeout must be positive")
		}
		ctx, cancel := context.WithTimeout(command.Context(), *timeout)
		defer cancel()
		for first := true; ; first = false {
			step, err := control.Call[keyrotation.Step](ctx, a.client(), http.MethodPost, route(first))
			if err != nil && !control.IsRefusal(err) && (!first || ctx.Err() != nil) {
				return fmt.Errorf("%w\nNothing is lost. Run this command again to continue", err)
			} else if err != nil {
				return err
			}
			fmt.Fprintln(command.OutOrStdout(), step.Done)
			for _, note := range step.Notes {
				fmt.Fprintln(command.ErrOrStderr(), "Note:", note)
			}
			if step.Finished {
				return nil
			}
		}
	}
}
