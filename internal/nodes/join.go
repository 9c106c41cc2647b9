package nodes

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	certutil "k8s.io/client-go/util/cert"
	tokenapi "k8s.io/cluster-bootstrap/token/api"
	"k8s.io/kubernetes/cmd/kubeadm/app/util/pubkeypin"
)

const (
	discoveryInterval = 50 * time.Millisecond
	discoveryTimeout  = 20 * time.Second
)

// JoinCommand returns the words of the command that joins a node with a token.
func (c Cluster) JoinCommand(token string) ([]string, error) {
	authorities, err := certutil.ParseCertsPEM(c.CA)
	if err != nil {
		return nil, err
	}
	return []string{
		"kubeadm", "join", strings.TrimPrefix(c.Endpoint, "https://"), "--token", token, "--discovery-token-ca-cert-hash", pubkeypin.Hash(authorities[0]),
	}, nil
}

// AwaitDiscovery waits until the first step of `kubeadm join` would work with a token: an
// anonymous caller can read cluster-info, and finds the token's signature in it.
func AwaitDiscovery(ctx context.Context, admin *rest.Config, tokenID string) error {
	anonymous, err := corev1client.NewForConfig(rest.AnonymousClientConfig(admin))
	if err != nil {
		return err
	}
	var obstacle error
	err = wait.PollUntilContextTimeout(ctx, discoveryInterval, discoveryTimeout, true, func(context.Context) (bool, error) {
		info, err := anonymous.ConfigMaps(metav1.NamespacePublic).Get(ctx, tokenapi.ConfigMapClusterInfo, metav1.GetOptions{})
		switch obstacle = err; {
		case apierrors.IsUnauthorized(err):
			obstacle = errors.New("the API server refuses anonymous requests; use `master token create --output DIR`, " +
				"and join with `kubeadm join --discovery-file DIR/" + bootstrapFile + "`")
			return true, nil
		case err == nil && info.Data[tokenapi.JWSSignatureKeyPrefix+tokenID] == "":
			obstacle = errors.New("the controllers have not signed cluster-info; check with `master status` that they have a leader, " +
				"and that bootstrap-signer-controller is among them")
		}
		return obstacle == nil, nil
	})
	if obstacle != nil {
		return fmt.Errorf("kubeadm could not discover the cluster by a token: %w", obstacle)
	}
	return err
}
