package clientconfig

import (
	"crypto/x509"
	"errors"
	"net/http"
	"sync/atomic"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
	certutil "k8s.io/client-go/util/cert"
)

// followCAFile makes a client read its CA file again as soon as it meets a server whose CA it
// does not know. client-go does so only every five minutes, and a rotation of the serving CA
// can be over sooner.
func followCAFile(client *rest.Config) {
	if file := client.CAFile; file != "" && len(client.CAData) == 0 {
		client.Wrap(func(next http.RoundTripper) http.RoundTripper { return &caFollower{file: file, first: next} })
	}
}

type caFollower struct {
	file  string
	first http.RoundTripper
	// latest replaces first once the file has changed.
	latest atomic.Pointer[http.Transport]
}

// WrappedRoundTripper lets client-go reach the transport beneath.
func (f *caFollower) WrappedRoundTripper() http.RoundTripper {
	if latest := f.latest.Load(); latest != nil {
		return latest
	}
	return f.first
}

func (f *caFollower) RoundTrip(request *http.Request) (*http.Response, error) {
	current := f.WrappedRoundTripper()
	response, err := current.RoundTrip(request)
	if _, unknown := errors.AsType[x509.UnknownAuthorityError](err); !unknown {
		return response, err
	}
	next := withCAFile(current, f.file)
	if next == nil {
		return nil, err
	}
	f.latest.Store(next)
	// The handshake has failed, so the server has seen nothing of the request.
	retry := request.Clone(request.Context())
	if request.GetBody != nil {
		if retry.Body, err = request.GetBody(); err != nil {
			return nil, err
		}
	} else if request.Body != nil && request.Body != http.NoBody {
		return nil, err
	}
	return next.RoundTrip(retry)
}

// withCAFile returns a copy of a transport that trusts the CAs in file. It returns nil if the
// transport does so already, or the file cannot be read.
func withCAFile(current http.RoundTripper, file string) *http.Transport {
	if wrapper, wraps := current.(utilnet.RoundTripperWrapper); wraps {
		return withCAFile(wrapper.WrappedRoundTripper(), file)
	}
	transport, isPlain := current.(*http.Transport)
	trusted, err := certutil.NewPool(file)
	if err != nil || !isPlain || transport.TLSClientConfig == nil || trusted.Equal(transport.TLSClientConfig.RootCAs) {
		return nil
	}
	transport = transport.Clone()
	transport.TLSClientConfig.RootCAs = trusted
	return transport
}
