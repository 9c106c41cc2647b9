// Package membership makes one cluster of several masters, using etcd's clustering.
//
//	invite    a member issues a token, with the CA that authenticates the member
//	join      the new master exchanges the token for the keys and is added as a learner
//	promote   any member promotes the learner once it has caught up, or removes it
package membership

import (
	"crypto/sha256"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/master/master/internal/files/userfile"
	"github.com/master/master/pkg/config"
)

// ServerName is the TLS server name under which a member serves join requests. It is not
// looked up in DNS.
const ServerName = "master-join"

// MaxValidity bounds the lifetime of an invitation, which gives access to all of the
// cluster's keys.
const MaxValidity = 24 * time.Hour

const invitationKind = "Invitation"

// Invitation is the content of a join file.
type Invitation struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	// Server is the URL of the master that issued the invitation. No other master accepts it.
	Server string `json:"server"`
	// CAData is the only CA that is trusted to authenticate Server.
	CAData  []byte    `json:"certificateAuthorityData"`
	Token   string    `json:"token"`
	Expires time.Time `json:"expires"`
}

// ID identifies the invitation without giving its token away.
func (i Invitation) ID() string { return tokenID(i.Token) }

func tokenID(token string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(token))) }

// ReadInvitation reads a join file.
func ReadInvitation(path string) (Invitation, error) {
	text, err := userfile.ReadJSON(path)
	if err != nil {
		return Invitation{}, err
	}
	var i Invitation
	// The parser's error is dropped because it could quote the token.
	whole := yaml.UnmarshalStrict(text, &i) == nil && i.APIVersion == config.APIVersion && i.Kind == invitationKind && i.Token != ""
	if server, err := url.Parse(i.Server); !whole || err != nil || server.Scheme != "https" || i.authority() == nil {
		return Invitation{}, fmt.Errorf("%s is not a whole join file; make one with `master member invite`", path)
	}
	return i, nil
}

func (i Invitation) authority() *x509.CertPool {
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(i.CAData) {
		return nil
	}
	return pool
}

// ErrCannotCluster refuses a join or an invitation in a process that lacks etcd or the API server.
var ErrCannotCluster = errors.New("masters share a cluster by running both etcd and apiserver; with an external etcd, copy pki/ instead")
