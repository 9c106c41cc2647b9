package maintenance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/kubernetes/pkg/kubeapiserver/options"

	"github.com/master/master/internal/migration/units"
	"github.com/master/master/internal/pki/credentials"
	"github.com/master/master/internal/pki/keyrotation"
	"github.com/master/master/internal/process/state"
	"github.com/master/master/internal/storage/datadir"
	"github.com/master/master/internal/storage/membership"
	"github.com/master/master/internal/wiring"
	"github.com/master/master/pkg/controllers"
)

// announceInterval catches a new unit, and repeats an announcement that has failed.
const announceInterval = 5 * time.Second

// RotateKey takes one step of `master keys rotate`.
func (m *Maintenance) RotateKey(call *http.Request) (keyrotation.Step, error) {
	return m.takeKeyStep(call.Context(), func(o keyrotation.Options) (keyrotation.Step, error) {
		return keyrotation.Rotate(call.Context(), o, keyrotation.Kind(call.FormValue("key")), call.FormValue("first") == "true")
	})
}

// DropSigningKeys takes one step of `master keys drop`.
func (m *Maintenance) DropSigningKeys(call *http.Request) (keyrotation.Step, error) {
	return m.takeKeyStep(call.Context(), func(o keyrotation.Options) (keyrotation.Step, error) {
		return keyrotation.DropSigningKeys(call.Context(), o, call.FormValue("force") == "true")
	})
}

// RecordKeys records the fingerprints of key files that the operator has copied from another
// master. The next copy may come before the periodic check, and may have only the new key.
func (m *Maintenance) RecordKeys() {
	if spec := m.state.Spec(); spec.HasKeys() {
		_ = spec.PKI().RecordRoots() // the periodic check reports a failure
	}
}

func (m *Maintenance) takeKeyStep(ctx context.Context, take func(keyrotation.Options) (keyrotation.Step, error)) (keyrotation.Step, error) {
	options, err := m.keyOptions(ctx)
	if err != nil {
		return keyrotation.Step{}, err
	}
	step, err := take(options)
	if err == nil {
		m.state.Log.Info("Changing a key", "step", step.Done)
	}
	return step, err
}

// checkHoldsKeys fails unless the process is a master. An API server's unit has only a copy
// of the keys, and a rotation there would leave the master and its snapshots without the new key.
func (m *Maintenance) checkHoldsKeys() error {
	spec := m.state.Spec()
	if !spec.HasKeys() {
		return errors.New("this process does not have the cluster's keys; run this on a master")
	}
	if unit, err := units.Read(filepath.Join(filepath.Dir(string(spec.Dir)), units.FileName)); err == nil && filepath.Base(string(spec.Dir)) == units.DataDir {
		return fmt.Errorf("the unit %s has only a copy of the keys; run this on the master that it was split from", unit.Name)
	}
	return nil
}

func (m *Maintenance) keyOptions(ctx context.Context) (o keyrotation.Options, err error) {
	if err := m.checkHoldsKeys(); err != nil {
		return o, err
	}
	spec := m.state.Spec()
	prefix, _ := spec.Config.APIServer.Args.Last("etcd-prefix")
	o = keyrotation.Options{
		Dir: spec.Dir, LocalURL: spec.ServerURL(), APIServerArgs: spec.Config.APIServer.Args, ControllersArgs: spec.Config.Controllers.Args,
		Etcd: spec.EtcdClient(), EtcdPrefix: cmp.Or(prefix.Value, options.DefaultEtcdPathPrefix), OwnsEtcd: spec.OwnsEtcd(),
		Restart: m.state.Supervisor.RestartAndWait,
	}
	metadata, err := spec.Dir.ReadMetadata()
	if err != nil {
		return o, err
	}
	if o.Self, err = keyHolder(spec, metadata); err != nil {
		return o, err
	}
	if spec.RunsEtcd() && metadata.Membership.Clustered {
		if o.OtherMembers, err = otherMasters(ctx, spec.Dir, o.Self.Units); err != nil {
			return o, err
		}
	}
	// The process's own client sends every request to one server, and a rotation asks each.
	o.Admin, err = clientcmd.BuildConfigFromFlags("", credentials.SupervisorKubeconfig(spec.Dir))
	return o, err
}

// otherMasters names the members that are neither this master nor its etcd unit.
func otherMasters(ctx context.Context, dir datadir.Dir, own units.List) (names []string, err error) {
	cluster, err := membership.Connect(dir)
	if err != nil {
		return nil, err
	}
	defer cluster.Close()
	members, err := cluster.Members(ctx)
	for _, member := range members {
		if !member.Self && len(own.Where(func(unit units.Unit) bool { return unit.PeerURL != "" && unit.PeerURL == member.PeerURL })) == 0 {
			names = append(names, member.String())
		}
	}
	return names, err
}

// keyHolder describes this master to a rotation.
func keyHolder(spec *wiring.Spec, metadata datadir.Metadata) (self keyrotation.Master, err error) {
	self = keyrotation.Master{ID: metadata.ID, DataDir: string(spec.Dir)}
	self.Host, _ = os.Hostname() // it only names the master to the operator
	if spec.OwnsEtcd() {
		self.ID = metadata.EtcdMember
	}
	if spec.RunsAPIServer() {
		self.URL = spec.AdvertisedURL
	}
	for _, c := range spec.Components {
		if c.Section == controllers.Name {
			self.Controllers = append(self.Controllers, c.Name)
		}
	}
	self.Units, err = spec.Units().List()
	return self, err
}

// announceKeyHolder keeps this master's entry up to date, while it may be one of several.
func (m *Maintenance) announceKeyHolder(ctx context.Context) error {
	client, err := kubernetes.NewForConfig(m.state.Cluster)
	if err != nil {
		return err
	}
	var announced keyrotation.Master
	for ctx.Err() == nil {
		statuses, changed := m.state.Supervisor.Statuses()
		spec := m.state.Spec()
		// Other code reports a damaged record, and a rotation reports a missing entry.
		if metadata, err := spec.Dir.ReadMetadata(); err == nil && state.APIServes(statuses) && (metadata.Membership.Clustered || !spec.OwnsEtcd()) {
			if self, err := keyHolder(spec, metadata); err == nil && !reflect.DeepEqual(self, announced) && keyrotation.Announce(ctx, client, self) == nil {
				announced = self
			}
		}
		select {
		case <-ctx.Done():
		case <-changed:
		case <-time.After(announceInterval):
		}
	}
	return nil
}
