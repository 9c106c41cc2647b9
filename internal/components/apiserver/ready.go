package apiserver

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"

	"github.com/master/master/internal/components"
	"github.com/master/master/internal/supervisor"
)

var failedCheck = regexp.MustCompile(`(?m)^\[-\](\S+)`)

// reportReady waits for the server to be ready, sets its health check and reports Running.
func reportReady(ctx context.Context, attempt *supervisor.Attempt, self kubernetes.Interface) error {
	err := wait.PollUntilContextCancel(ctx, 25*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		return checkHealth(ctx, self, "/readyz") == nil, nil
	})
	if err != nil {
		return err
	}
	attempt.SetHealthCheck(func(ctx context.Context) error { return checkHealth(ctx, self, "/livez") })
	attempt.Running()
	return nil
}

func checkHealth(ctx context.Context, self kubernetes.Interface, path string) error {
	body, err := self.Discovery().RESTClient().Get().AbsPath(path).MaxRetries(0).DoRaw(ctx)
	var failed []string
	for _, match := range failedCheck.FindAllSubmatch(body, -1) {
		failed = append(failed, string(match[1]))
	}
	if len(failed) > 0 {
		return fmt.Errorf("%s fails its check of %s", path, strings.Join(failed, ", "))
	}
	return err
}

// probe asks the server whether it is ready, which it is not while etcd restarts.
func probe(ctx context.Context, host components.Host) error {
	client, err := kubernetes.NewForConfig(host.Admin)
	if err != nil {
		return err
	}
	// The user's own CAs or authorizers may keep master's credentials out on purpose.
	err = checkHealth(ctx, client, "/readyz")
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted || apierrors.IsUnauthorized(err) || apierrors.IsForbidden(err) {
		return nil
	}
	return err
}
