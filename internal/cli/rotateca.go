package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/master/master/internal/files/suggest"
	"github.com/master/master/internal/files/userfile"
	"github.com/master/master/internal/pki"
	"github.com/master/master/internal/pki/rotation"
	"github.com/master/master/internal/process/control"
)

const (
	// rotationTimeout has room for several masters that restart a component one after another.
	rotationTimeout = 30 * time.Minute
	// maxCAFile bounds the certificate and the key of a supplied CA.
	maxCAFile = 64 << 10
)

func authorityNames() (names []string) {
	for _, authority := range pki.Authorities {
		names = append(names, authority.Name())
	}
	return names
}

func (a *app) rotateCACommand() *cobra.Command {
	return group("rotate-ca", "Replace a certificate authority while the cluster runs",
		"  master certs rotate-ca begin client\n  master certs rotate-ca finish client",
		a.rotateCAStep(rotation.Begin, "Trust a new CA beside the old one, and issue from the new",
			"Make a new CA, have every master trust both, and issue from the new one. Then print what\nmust be copied where. Certificates from the old CA keep working until `finish`.",
			"issue from the new CA even if a master or a unit may not trust it yet"),
		a.rotateCAStep(rotation.Finish, "Drop the old CA",
			"Stop trusting the old CA, so that its certificates no longer work. This is refused while a\nkubelet, a unit or a master still depends on it.",
			"drop the old CA even if something still depends on it"),
		a.rotateCAStep(rotation.Abort, "Go back to the old CA",
			"Issue from the old CA again, and drop the new one. The new CA stays trusted while a\nkubelet, a unit or a master depends on it.",
			"drop the new CA even if something depends on it"))
}

func (a *app) rotateCAStep(verb rotation.Verb, short, long, forceUsage string) *cobra.Command {
	command := &cobra.Command{
		Use: string(verb) + " NAME", Short: short,
		Long:      long + "\n\nNAME is one of " + strings.Join(authorityNames(), ", ") + ".\nRun this on one master, which must be running; the others follow. It is safe to repeat.",
		Example:   "  master certs rotate-ca " + string(verb) + " client",
		Args:      exactly("NAME"),
		ValidArgs: authorityNames(),
	}
	request := rotation.Request{Verb: verb}
	command.Flags().BoolVar(&request.Force, "force", false, forceUsage)
	var certFile, keyFile string
	if verb == rotation.Begin {
		command.Flags().StringVar(&certFile, "cert", "", "the PEM `file` of a CA of your own, to use as the new one")
		command.Flags().StringVar(&keyFile, "key", "", "the PEM `file` of that CA's key")
	}
	command.RunE = func(command *cobra.Command, args []string) (err error) {
		i := slices.Index(authorityNames(), args[0])
		if i < 0 {
			return usagef("there is no CA %q%s", args[0], suggest.Among(args[0], authorityNames()))
		}
		request.Authority = pki.Authorities[i]
		if command.Flags().Changed("cert") || command.Flags().Changed("key") {
			if request.Supplied, err = readSuppliedCA(certFile, keyFile); err != nil {
				return usageError{err}
			}
		}
		return a.rotateCA(command, request)
	}
	return command
}

func readSuppliedCA(certFile, keyFile string) (*pki.Credential, error) {
	if certFile == "" || keyFile == "" {
		return nil, errors.New("a CA of your own needs both --cert and --key")
	}
	cert, badCert := userfile.ReadText(certFile)
	key, badKey := userfile.ReadText(keyFile)
	if max(len(cert), len(key)) > maxCAFile {
		return nil, fmt.Errorf("--cert and --key may each have at most %d KiB", maxCAFile>>10)
	}
	return &pki.Credential{Cert: cert, Key: key}, errors.Join(badCert, badKey)
}

func (a *app) rotateCA(command *cobra.Command, request rotation.Request) error {
	encoded, err := json.Marshal(request)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(command.Context(), rotationTimeout)
	defer cancel()
	result, err := control.Call[rotation.Result](ctx, a.client(), http.MethodPost, "/certs/rotate-ca?request="+url.QueryEscape(string(encoded)))
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("%w; nothing is lost, so run this again once master runs", err)
	} else if err != nil {
		return err
	}
	if !result.Done {
		return fmt.Errorf("cannot %s the rotation yet:\n%s\n%s\n%s", request.Verb, bullets(result.Obstacles), result.Summary, strings.TrimSuffix(numbered(result.Steps), "\n"))
	}
	if len(result.Obstacles) > 0 {
		fmt.Fprintf(command.ErrOrStderr(), "Warning: --force has passed over this:\n%s\n", bullets(result.Obstacles))
	}
	_, err = fmt.Fprintf(command.OutOrStdout(), "%s\n%s", result.Summary, numbered(result.Steps))
	return err
}

func bullets(items []string) (text string) {
	for _, item := range items {
		text += "- " + printable(item) + "\n"
	}
	return text
}

func numbered(steps []string) (text string) {
	for i, step := range steps {
		text += fmt.Sprintf("\n%d. %s\n", i+1, strings.ReplaceAll(printable(step), "\n", "\n\n     "))
	}
	return text
}
