package reload

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"

	"github.com/master/master/internal/components/apiserver"
	"github.com/master/master/internal/kube/clientconfig"
	"github.com/master/master/internal/migration/units"
	"github.com/master/master/internal/pki/credentials"
	"github.com/master/master/internal/wiring"
)

const (
	// unitTimeout is how long a split API server may take to become ready.
	unitTimeout = time.Minute
	// balancerTimeout is how long a load balancer may take to notice an API server. The move
	// goes on after that, because a failover address reaches only one server at a time.
	balancerTimeout = 10 * time.Second
	probeTimeout    = 5 * time.Second
)

// moveAPIServer applies a spec that has the API server in a split unit, or in the process again.
func (r *Reloader) moveAPIServer(ctx context.Context, next *wiring.Spec) Result {
	previous := r.state.Spec()
	recorded, err := next.Units().List()
	if err != nil {
		return refused(err)
	}
	// A unit at the master's own address can start only once the master's API server has stopped.
	overlapping := recorded.Of(apiserver.Name).Where(func(unit units.Unit) bool { return unit.URL != next.AdvertisedURL })
	if next.RunsAPIServer() {
		result := r.transact(ctx, next)
		if result.Outcome == Applied && len(overlapping) > 0 {
			awaitBalancer(ctx, next, true)
		}
		return result
	}

	if len(overlapping) == len(recorded.Of(apiserver.Name)) {
		var urls []string
		for _, unit := range overlapping {
			urls = append(urls, unit.URL)
		}
		if err := awaitReady(ctx, next, urls...); err != nil {
			return refused(fmt.Errorf("the API server's unit is not ready; start it, and read its log: %w", err))
		}
		awaitBalancer(ctx, next, false)
	}
	// The components first change to the endpoint, so that they can still release their Leases.
	result := r.transact(ctx, next.Keeping(apiserver.Name))
	if result.Outcome != Applied {
		return result
	}
	if _, err = r.set(ctx, next); err == nil {
		err = awaitReady(ctx, next, next.EndpointURL)
	}
	if err != nil {
		return r.goBack(ctx, previous, fmt.Errorf("the cluster's endpoint does not lead to the API server's unit: %w", err))
	}
	return result
}

// goBack undoes a move that has failed after its settings were applied.
func (r *Reloader) goBack(ctx context.Context, previous *wiring.Spec, cause error) Result {
	back := r.transact(ctx, previous)
	if back.Outcome != Applied {
		back.Notes = append(back.Notes, "The previous settings do not work either: "+back.Error)
	}
	return Result{Outcome: Undone, Error: cause.Error(), Notes: back.Notes}
}

// awaitReady waits until the API server at one of the URLs is ready.
func awaitReady(ctx context.Context, spec *wiring.Spec, urls ...string) error {
	config, err := clientconfig.LoadKubeconfig(credentials.SupervisorKubeconfig(spec.Dir))
	if err != nil {
		return err
	}
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		return err
	}
	var errs []error
	if wait.PollUntilContextTimeout(ctx, pollInterval, unitTimeout, true, func(context.Context) (bool, error) {
		errs = nil
		return slices.ContainsFunc(urls, func(url string) bool {
			err := probeReady(ctx, client, url)
			errs = append(errs, err)
			return err == nil
		}), nil
	}) != nil {
		return errors.Join(errs...)
	}
	return nil
}

func probeReady(ctx context.Context, client *http.Client, url string) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url+"/readyz", nil)
	if err != nil {
		return err
	}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answers %s", request.URL, response.Status)
	}
	return nil
}

// awaitBalancer waits until the endpoint leads to this process's API server, or if own is
// false to another. It tells them apart by their certificates.
func awaitBalancer(ctx context.Context, spec *wiring.Spec, own bool) {
	certificateAt := func(ctx context.Context, url string) []byte {
		// Nothing is sent, so the server need not be trusted.
		dialer := tls.Dialer{Config: &tls.Config{InsecureSkipVerify: true}}
		connection, err := dialer.DialContext(ctx, "tcp", strings.TrimPrefix(url, "https://"))
		if err != nil {
			return nil
		}
		defer connection.Close()
		return connection.(*tls.Conn).ConnectionState().PeerCertificates[0].Raw
	}
	_ = wait.PollUntilContextTimeout(ctx, pollInterval, balancerTimeout, true, func(ctx context.Context) (bool, error) {
		seen := certificateAt(ctx, spec.EndpointURL)
		return seen != nil && bytes.Equal(seen, certificateAt(ctx, spec.LocalURL)) == own, nil
	})
}
