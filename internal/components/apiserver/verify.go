package apiserver

import (
	"context"
	"errors"
	"math"

	"k8s.io/kubernetes/cmd/kube-apiserver/app/options"

	"github.com/master/master/internal/upstream/flags"
)

var limits = flags.Limits{
	Signed: []string{
		"*-webhook-cache-*ttl", "audit-*-throttle-*", "default-*-toleration-seconds", "default-watch-cache-size",
		"etcd-count-metric-poll-period", "http2-max-streams-per-connection", "max-connection-bytes-per-sec",
	},
	Positive: []string{"request-timeout"},
	Max: map[string]int64{
		"audit-*-buffer-size": 100_000_000, "delete-collection-workers": 100_000, "max-*requests-inflight": math.MaxInt32,
	},
}

// verify reports the mistakes in the flags and their files.
func (s *instance) verify(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	opts, err := s.parse()
	if err != nil {
		return err
	}
	// Without a serving certificate upstream generates one, which now stays in memory.
	opts.SecureServing.ServerCert.CertDirectory = ""
	_, err = s.complete(ctx, opts)
	return err
}

// options returns the options of one attempt, after the same checks as verify.
func (s *instance) options(ctx context.Context) (options.CompletedOptions, error) {
	opts, err := s.parse()
	if err != nil {
		return options.CompletedOptions{}, err
	}
	return s.complete(ctx, opts)
}

func (s *instance) parse() (*options.ServerRunOptions, error) {
	args := s.flags()
	var opts *options.ServerRunOptions
	err := flags.Serially(func() error {
		opts = options.NewServerRunOptions()
		s.admitSharedGPUs(opts.Admission.GenericAdmission)
		sections := opts.Flags()
		set := flags.Join(sections)
		return errors.Join(
			flags.RefuseLogging(sections, s.Args),
			flags.Refuse(s.Args.Only("permit-port-sharing", "permit-address-sharing"), "master opens the port itself"),
			flags.Set(set, args),
			limits.Check(set, args))
	})
	return opts, errors.Join(err, flags.CheckFiles(args))
}

func (s *instance) complete(ctx context.Context, opts *options.ServerRunOptions) (options.CompletedOptions, error) {
	args := s.flags()
	if err := flags.Blame(loadSigningKey(opts), args, "service-account-signing-key-file"); err != nil {
		return options.CompletedOptions{}, err
	}
	completed, err := opts.Complete(ctx)
	if err != nil {
		return completed, flags.BlameMentioned(args, err)
	}
	// The loaders come first, because Validate opens files that they have yet to check.
	if err := load(ctx, completed, args); err != nil {
		return completed, err
	}
	return completed, flags.BlameMentioned(args, completed.Validate()...)
}
