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
	// admissionTimeout has room for the snapshot that a single master takes first.
	admissionTimeout = 10 * time.Minute
	retryInterval    = time.Second
	maxMessage       = 1 << 20
)

// Application is what a newcomer says of itself.
type Application struct {
	// Name is the one that it would like.
	Name     string            `json:"name"`
	PeerURL  string            `json:"peerURL"`
	Settings map[string]string `json:"settings"`
}

// Admission is what it needs to start.
type Admission struct {
	Name           string    `json:"name"`
	InitialCluster string    `json:"initialCluster"`
	Roots          pki.Roots `json:"roots"`
}

// ErrSettingsDiffer matches the error of a join that the newcomer's configuration prevents.
var ErrSettingsDiffer = errors.New("this master's settings differ from the cluster's")

// notYet is a refusal that will pass.
type notYet struct{ error }

// Join redeems an invitation. While the member is unreachable or busy it tells
// waiting why and tries again, until the invitation expires.
func Join(ctx context.Context, invitation Invitation, application Application, waiting func(error)) (Admission, error) {
	// No proxy: etcd's members must reach each other directly as well.
	transport := &http.Transport{
		TLSClientConfig:     &tls.Config{RootCAs: invitation.authority(), ServerName: ServerName},
		TLSHandshakeTimeout: 10 * time.Second, DisableKeepAlives: true,
	}
	giveUp := time.Now().Add(min(time.Until(invitation.Expires), MaxValidity))
	for {
		admission, err := apply(ctx, transport, invitation, application)
		if _, passing := errors.AsType[notYet](err); !passing {
			return admission, err
		}
		if ctx.Err() == nil && time.Now().After(giveUp) {
			return Admission{}, fmt.Errorf("%w; the join file has expired, so make another with `master member invite`", err)
		}
		select {
		case <-ctx.Done():
			return Admission{}, ctx.Err()
		case <-time.After(retryInterval):
			waiting(err)
		}
	}
}

func apply(ctx context.Context, transport http.RoundTripper, invitation Invitation, application Application) (admission Admission, err error) {
	ctx, cancel := context.WithTimeout(ctx, admissionTimeout)
	defer cancel()
	body, err := json.Marshal(application)
	if err != nil {
		return admission, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, invitation.Server+joinPath, bytes.NewReader(body))
	if err != nil {
		return admission, err
	}
	request.Header.Set("Authorization", "Bearer "+invitation.Token)
	response, err := transport.RoundTrip(request)
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return admission, fmt.Errorf("%s is not the master that made the join file, or a clock is wrong: %w", invitation.Server, err)
	} else if err != nil {
		return admission, notYet{fmt.Errorf("%s does not answer: %w", invitation.Server, err)}
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(io.LimitReader(response.Body, maxMessage))
	if err != nil {
		return admission, err
	}
	reason := strings.TrimSpace(string(answer))
	switch response.StatusCode {
	case http.StatusOK:
		err = json.Unmarshal(answer, &admission)
	case http.StatusServiceUnavailable:
		err = notYet{errors.New(reason)}
	case http.StatusConflict:
		err = fmt.Errorf("%w; make them agree, and use the same join file again:\n%s", ErrSettingsDiffer, reason)
	default:
		err = fmt.Errorf("%s refuses the join: %s", invitation.Server, reason)
	}
	return admission, err
}
