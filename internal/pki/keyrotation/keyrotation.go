// Package keyrotation replaces the key that encrypts Secrets, and the key that signs
// service-account tokens. Each lives in one file, which goes through these stages:
//
//	added      every API server can read with the new key, and still writes with the old
//	promoted   every API server writes with the new key
//	alone      all data has been rewritten, and the old key is gone (encryption only)
//
// API servers with the files of two neighbouring stages understand each other. So a step
// changes the file only once every API server has been seen to use the current one.
//
// The stage is read from the file, and the cluster records only which key is the new one.
// A rotation can therefore be continued after a kill, on another master, or from a snapshot.
package keyrotation

import (
	"context"
	"fmt"
	"sync"

	"k8s.io/client-go/rest"

	"github.com/master/master/internal/pki"
	"github.com/master/master/internal/storage/datadir"
	"github.com/master/master/pkg/config"
)

// Kind names a key, as the command line does.
type Kind string

// The keys that can be rotated.
const (
	Encryption     Kind = "encryption"
	ServiceAccount Kind = "service-account"
)

// Step is the outcome of one step of a rotation.
type Step struct {
	// Done says what the step has done.
	Done string `json:"done"`
	// Notes are further things that the operator should know.
	Notes []string `json:"notes,omitempty"`
	// Finished is set by the last step.
	Finished bool `json:"finished,omitempty"`
}

// Options describe the master on which a step is taken.
type Options struct {
	Dir  datadir.Dir
	Self Master
	// LocalURL reaches the master's own API server, or the cluster if that runs in a unit.
	LocalURL string
	// Admin has the credentials with which the master calls API servers.
	Admin *rest.Config
	// APIServerArgs and ControllersArgs are the flags that the user has set.
	APIServerArgs, ControllersArgs config.Args
	// Etcd has no servers for the embedded etcd.
	Etcd       datadir.EtcdClient
	EtcdPrefix string
	// OwnsEtcd is set unless the datastore is external, where other masters may share it unseen.
	OwnsEtcd bool
	// OtherMembers names the other masters of an embedded etcd.
	OtherMembers []string
	// Restart restarts one of the master's components, and waits for it.
	Restart func(ctx context.Context, component string) error
}

// stage is how far a key has come in its file.
type stage int

const (
	absent stage = iota
	added
	promoted
	alone
)

// keyFile is the content of one of the two files.
type keyFile interface {
	path() string
	// stageOf returns the stage of the key with a name.
	stageOf(name string) stage
	// add adds a new key, and returns its name.
	add() (name string, err error)
	promote(name string)
	encode() ([]byte, error)
	// inForce reports whether an API server uses the file as it was read.
	inForce(context.Context, *server) (bool, error)
	// flags are the API server's flags that name the file.
	flags() string
}

// stepping allows one step at a time in a process.
var stepping sync.Mutex

// session is the state of one step.
type session struct {
	Options
	store pki.Store
	// api is the connection through which the step reads and writes objects.
	api *connection
	// servers are all the API servers, beginning with the master's own if it has one.
	servers []*server
	masters []Master
}

// takeStep runs take in a session of its own, if master can rotate the key.
func takeStep(ctx context.Context, o Options, kind Kind, take func(*session) (Step, error)) (step Step, err error) {
	stepping.Lock()
	defer stepping.Unlock()
	s := &session{Options: o, store: pki.Store(o.Dir.PKI())}
	if err := s.checkOwnsKey(kind); err != nil {
		return Step{}, err
	}
	if s.api, err = connect(o.Admin, o.LocalURL); err != nil {
		return Step{}, err
	}
	defer s.closeIdleConnections()
	if err := s.findServers(ctx); err != nil {
		return Step{}, err
	}
	return take(s)
}

func (s *session) closeIdleConnections() {
	s.api.transport.CloseIdleConnections()
	for _, server := range s.servers {
		server.transport.CloseIdleConnections()
	}
}

// Rotate takes the next step of a rotation. first is set for a command's first call, which
// begins a rotation unless one is under way. After an error, it is safe to call again.
func Rotate(ctx context.Context, o Options, kind Kind, first bool) (Step, error) {
	return takeStep(ctx, o, kind, func(s *session) (Step, error) { return s.rotate(ctx, kind, first) })
}

func (s *session) rotate(ctx context.Context, kind Kind, first bool) (Step, error) {
	file, err := s.read(kind)
	if err != nil {
		return Step{}, err
	}
	if encryption, ok := file.(*encryptionFile); ok && first {
		if err := s.checkReadsAll(ctx, encryption); err != nil {
			return Step{}, err
		}
	}
	name, err := s.newKey(ctx, kind)
	if err != nil {
		return Step{}, err
	}
	reached := file.stageOf(name)
	if reached == absent && !first {
		return Step{}, fmt.Errorf("another command has finished or replaced this rotation, or %s was overwritten; run this command again", file.path())
	}
	if reached != absent && first {
		// Otherwise the end of a forgotten rotation would pass for a new key.
		return Step{Done: fmt.Sprintf("Continuing the rotation to the key %s.", name)}, nil
	}
	if err := s.putInForce(ctx, file, reached != absent); err != nil {
		return Step{}, err
	}
	switch reached {
	case absent:
		return s.begin(ctx, kind, file)
	case added:
		file.promote(name)
		return Step{Done: "Every API server accepts the new key. Made it the first key in the file."}, s.write(file)
	}
	var step Step
	switch file := file.(type) {
	case *encryptionFile:
		step, err = s.retireEncryptionKeys(ctx, file, name)
	case *signingFile:
		step, err = s.finishSigning(ctx, file)
	}
	if err == nil && step.Finished {
		err = s.setNewKey(ctx, kind, "")
	}
	return step, err
}

func (s *session) begin(ctx context.Context, kind Kind, file keyFile) (Step, error) {
	name, err := file.add()
	if err != nil {
		return Step{}, err
	}
	// The record comes first. Without its key in the file, it has no effect.
	if err := s.setNewKey(ctx, kind, name); err != nil {
		return Step{}, err
	}
	return Step{Done: fmt.Sprintf("Added the key %s to %s.", name, file.path())}, s.write(file)
}

func (s *session) read(kind Kind) (keyFile, error) {
	if kind == Encryption {
		return readEncryptionFile(s.store)
	}
	return readSigningFile(s.store)
}

func (s *session) write(file keyFile) error {
	content, err := file.encode()
	if err != nil {
		return err
	}
	return s.store.ReplaceKeyFile(file.path(), content)
}
