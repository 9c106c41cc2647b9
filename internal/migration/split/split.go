// Package split makes all that a component needs to run in a systemd unit of its
// own, as master or as the stock program, and retires such a unit.
package split

import (
	"context"
	"errors"
	"slices"
	"sync"

	"k8s.io/client-go/rest"

	"github.com/master/master/internal/components/etcd"
	"github.com/master/master/internal/files/bundle"
	"github.com/master/master/internal/storage/membership"
	"github.com/master/master/internal/wiring"
)

// Request is what `master split` asks of the running master.
type Request struct {
	// Component is empty if All is set.
	Component string `json:"component"`
	All       bool   `json:"all"`
	// Dir is the absolute path at which the files will be, on the unit's host.
	Dir   string `json:"dir"`
	Stock bool   `json:"stock"`

	// The remaining fields get defaults when they are zero.

	// Address is the IP of the host of etcd or the API server, and Port is where that serves.
	Address    string `json:"address"`
	Port       int    `json:"port"`
	StatusPort int    `json:"statusPort"`
	// Program is a directory if All and Stock are set.
	Program string `json:"program"`
	User    string `json:"user"`
}

// Result is the unit's files, and what the operator has left to do.
type Result struct {
	Files bundle.Files `json:"files"`
	Steps string       `json:"steps"`
}

// Splitter writes and retires the units of a running master.
type Splitter struct {
	Spec    func() *wiring.Spec
	Admin   *rest.Config
	Members *membership.Manager
	// SyncGateway opens the port for split API servers if a recorded unit needs it, or closes it.
	SyncGateway func(context.Context) error

	// mu lets one command at a time read and change the records.
	mu sync.Mutex
}

var errNoKeys = errors.New("this process has no keys to issue credentials with; run this command on the master")

// Prepare readies the cluster for a unit, and returns the unit's files.
func (s *Splitter) Prepare(ctx context.Context, request Request) (Result, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	running := s.Spec()
	if !running.HasKeys() {
		return Result{}, errNoKeys
	}
	if request.All {
		return s.prepareAll(ctx, running, request)
	}
	u := newUnit(running, request)
	if err := u.write(ctx); err != nil {
		return Result{}, err
	}
	if err := s.commit(ctx, u); err != nil {
		return Result{}, err
	}
	return Result{Files: u.files.Files, Steps: u.steps()}, nil
}

// commit makes the changes that the units need. It comes after they are all written, so
// that a refused split leaves nothing behind.
func (s *Splitter) commit(ctx context.Context, written ...*unit) (err error) {
	store := s.Spec().Units()
	defer func() {
		if err != nil {
			for _, u := range written {
				err = errors.Join(err, store.Remove(u.record))
			}
			_ = s.SyncGateway(ctx) // the status shows a failure
		}
	}()
	for _, u := range written {
		if err := u.grant(ctx, s.Admin); err != nil {
			return err
		}
		if err := store.Add(u.finishRecord()); err != nil {
			return err
		}
		if err := u.issueCertificates(); err != nil {
			return err
		}
	}
	if slices.ContainsFunc(written, func(u *unit) bool { return u.record.GatewayURL != "" }) {
		if err := s.SyncGateway(ctx); err != nil {
			return err
		}
	}
	if i := slices.IndexFunc(written, func(u *unit) bool { return u.Component == etcd.Name }); i >= 0 {
		// The reload that hands etcd over checks the API server's files before it issues any.
		if _, err := s.Spec().PKI().Ensure(membership.ClientLeaf()); err != nil {
			return err
		}
		return s.Members.AddUnit(ctx, written[i].record.Name, written[i].record.PeerURL)
	}
	return nil
}
