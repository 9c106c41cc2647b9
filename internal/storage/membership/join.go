package membership

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/master/master/internal/pki"
)

const (
	joinPath = "/v1/join"
	// joinTimeout has room for the snapshot that a single master takes first.
	joinTimeout   = 10 * time.Minute
	retryInterval = time.Second
	maxMessage    = 1 << 20
)

// JoinRequest describes a master that asks to join.
type JoinRequest struct {
	// Name is the preferred member name.
	Name     string            `json:"name"`
	PeerURL  string            `json:"peerURL"`
	Settings map[string]string `json:"settings"`
}

// JoinResponse holds what the joining master needs to start.
type JoinResponse struct {
	Name           string    `json:"name"`
	InitialCluster string    `json:"initialCluster"`
	Roots          pki.Roots `json:"roots"`
}

// ErrSettingsDiffer matches the error of a join that fails because of the joining
// master's configuration.
var ErrSettingsDiffer = errors.New("this master's settings differ from the cluster's")

// retryable marks a temporary failure.
type retryable struct{ error }

// Join redeems an invitation. While the inviting master is unreachable or busy, Join
// calls waiting with the reason and retries, until the invitation expires.
func Join(ctx context.Context, invitation Invitation, joiner JoinRequest, waiting func(error)) (JoinResponse, error) {
	// The transport uses no proxy, because etcd members must reach each other directly anyway.
	transport := &http.Transport{
		TLSClientConfig:     &tls.Config{RootCAs: invitation.authority(), ServerName: ServerName},
		TLSHandshakeTimeout: 10 * time.Second, DisableKeepAlives: true,
	}
	giveUp := time.Now().Add(min(time.Until(invitation.Expires), MaxValidity))
	for {
		answer, err := requestJoin(ctx, transport, invitation, joiner)
		if _, passing := errors.AsType[retryable](err); !passing {
			return answer, err
		}
		if ctx.Err() == nil && time.Now().After(giveUp) {
			return JoinResponse{}, fmt.Errorf("%w; the join file has expired, so make another with `master member invite`", err)
		}
		select {
		case <-ctx.Done():
			return JoinResponse{}, ctx.Err()
		case <-time.After(retryInterval):
			waiting(err)
		}
	}
}

func requestJoin(ctx context.Context, transport http.RoundTripper, invitation Invitation, joiner JoinRequest) (answer JoinResponse, err error) {
	ctx, cancel := context.WithTimeout(ctx, joinTimeout)
	defer cancel()
	body, err := json.Marshal(joiner)
	if err != nil {
		return answer, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, invitation.Server+joinPath, bytes.NewReader(body))
	if err != nil {
		return answer, err
	}
	request.Header.Set("Authorization", "Bearer "+invitation.Token)
	response, err := transport.RoundTrip(request)
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return answer, fmt.Errorf("%s is not the master that made the join file, or a clock is wrong: %w", invitation.Server, err)
	} else if err != nil {
		return answer, retryable{fmt.Errorf("%s does not answer: %w", invitation.Server, err)}
	}
	defer response.Body.Close()
	text, err := io.ReadAll(io.LimitReader(response.Body, maxMessage))
	if err != nil {
		return answer, err
	}
	reason := strings.TrimSpace(string(text))
	switch response.StatusCode {
	case http.StatusOK:
		err = json.Unmarshal(text, &answer)
	case http.StatusServiceUnavailable:
		err = retryable{errors.New(reason)}
	case http.StatusConflict:
		err = fmt.Errorf("%w; make them agree, and use the same join file again:\n%s", ErrSettingsDiffer, reason)
	default:
		err = fmt.Errorf("%s refuses the join: %s", invitation.Server, reason)
	}
	return answer, err
}
