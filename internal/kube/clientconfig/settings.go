// Package clientconfig resolves how a component connects to the API server, and
// which Lease it holds.
package clientconfig

import (
	"errors"
	"fmt"
	"mime"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	componentconfig "k8s.io/component-base/config"
	componentoptions "k8s.io/component-base/config/options"

	"github.com/master/master/internal/upstream/flags"
	"github.com/master/master/pkg/config"
)

// Settings are a component's client and Lease, resolved from every source.
type Settings struct {
	// Args are all of the component's settings, lowest precedence first.
	Args       config.Args
	Connection componentconfig.ClientConnectionConfiguration
	Election   componentconfig.LeaderElectionConfiguration
}

// Defaults returns the settings of a component that nothing configures.
func Defaults(component string) config.Args {
	return flags.Defaults(
		// API Priority and Fairness protects the server better than a low client-side limit.
		"kube-api-qps", "500",
		"kube-api-burst", "1000",
		"kube-api-content-type", runtime.ContentTypeProtobuf,
		"leader-elect", "true",
		"leader-elect-resource-lock", resourcelock.LeasesResourceLock,
		"leader-elect-resource-namespace", metav1.NamespaceSystem,
		"leader-elect-resource-name", "master-"+component,
		"leader-elect-lease-duration", "15s",
		"leader-elect-renew-deadline", "10s",
		"leader-elect-retry-period", "2s",
	)
}

func (s *Settings) flagSet() *pflag.FlagSet {
	set := pflag.NewFlagSet("", pflag.ContinueOnError)
	componentoptions.BindLeaderElectionFlags(&s.Election, set)
	set.StringVar(&s.Connection.Kubeconfig, "kubeconfig", "", "")
	set.Float32Var(&s.Connection.QPS, "kube-api-qps", 0, "")
	set.Int32Var(&s.Connection.Burst, "kube-api-burst", 0, "")
	set.StringVar(&s.Connection.ContentType, "kube-api-content-type", "", "")
	set.StringVar(&s.Connection.AcceptContentTypes, "kube-api-accept-content-types", "", "")
	return set
}

// FlagNames lists the flags that master applies on a component's behalf.
func FlagNames() []string { return flags.Names(new(Settings).flagSet()) }

// Resolve merges the defaults, the top-level settings and the component's own settings,
// in rising precedence.
func Resolve(component string, topLevel, own config.Args) (Settings, error) {
	s := Settings{Args: Defaults(component).Override(topLevel).Override(own)}
	if err := flags.Set(s.flagSet(), s.Args.Only(FlagNames()...)); err != nil {
		return s, err
	}
	return s, s.validate()
}

func (s *Settings) validate() error {
	var errs []error
	describe := func(flag string) string {
		arg, _ := s.Args.Last(flag)
		return fmt.Sprintf("%s (%s)", arg, arg.Origin)
	}
	check := func(ok bool, flag, problem string) {
		if !ok {
			errs = append(errs, fmt.Errorf("%s %s", describe(flag), problem))
		}
	}
	check(s.Connection.Burst > 0, "kube-api-burst", "must be above zero")
	mediaType, _, _ := mime.ParseMediaType(s.Connection.ContentType)
	mediaTypes := []string{runtime.ContentTypeProtobuf, runtime.ContentTypeJSON}
	check(slices.Contains(mediaTypes, mediaType), "kube-api-content-type", "must be "+strings.Join(mediaTypes, " or "))
	if lease := s.Election; lease.LeaderElect {
		check(lease.ResourceLock == resourcelock.LeasesResourceLock, "leader-elect-resource-lock", `must be "leases"`)
		check(len(validation.IsDNS1123Subdomain(lease.ResourceName)) == 0, "leader-elect-resource-name", "must be a DNS name in lower case")
		check(len(validation.IsDNS1123Label(lease.ResourceNamespace)) == 0, "leader-elect-resource-namespace", "must be a DNS label in lower case")
		check(lease.ResourceNamespace != "kube-node-lease", "leader-elect-resource-namespace", "is reserved for nodes; choose another")
		check(lease.RetryPeriod.Duration > 0, "leader-elect-retry-period", "must be above zero")
		check(lease.LeaseDuration.Duration > lease.RenewDeadline.Duration, "leader-elect-lease-duration",
			"must be longer than "+describe("leader-elect-renew-deadline"))
		check(lease.RenewDeadline.Seconds() > leaderelection.JitterFactor*lease.RetryPeriod.Seconds(), "leader-elect-renew-deadline",
			fmt.Sprintf("must be more than %v times %s", leaderelection.JitterFactor, describe("leader-elect-retry-period")))
	}
	return errors.Join(errs...)
}

// HasDefaultTimings reports whether the user has set none of the Lease's three durations.
func (s Settings) HasDefaultTimings() bool {
	timings := s.Args.Only("leader-elect-lease-duration", "leader-elect-renew-deadline", "leader-elect-retry-period")
	return !slices.ContainsFunc(timings, func(arg config.Arg) bool { return arg.Origin != config.OriginDefault })
}

// Lease names the component's Lease. It is only meaningful while election is on.
func (s Settings) Lease() cache.ObjectName {
	return cache.NewObjectName(s.Election.ResourceNamespace, s.Election.ResourceName)
}
