package keyrotation

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/master/master/internal/files/shell"
	"github.com/master/master/internal/migration/units"
	"github.com/master/master/internal/storage/datadir"
)

const (
	// identityLeases selects the Lease that each API server keeps, a stock one too.
	identityLeases = "apiserver.kubernetes.io/identity=kube-apiserver"
	// recentlyRenewed is several times the 10 s after which a server renews that Lease. A master
	// that started alone renews it less often, but is known as a member.
	recentlyRenewed = 40 * time.Second

	apiServerComponent = "apiserver"
)

// server is an API server of the cluster.
type server struct {
	*connection
	name, url string
	// own is set for the master's own server, which it can restart.
	own bool
	// update says how to give the server a file.
	update func(keyFile) string
	// forget says how to take the server off the list.
	forget string
}

// findServers lists every API server that is known to use the datastore, running or not.
func (s *session) findServers(ctx context.Context) error {
	others, err := s.otherMasters(ctx)
	if err != nil {
		return err
	}
	s.masters = append([]Master{s.Self}, others...)
	var servers []*server
	if s.Self.URL != "" {
		servers = append(servers, &server{name: "this master's API server", url: s.LocalURL, own: true})
	}
	for _, other := range others {
		servers = append(servers, s.serverOfMaster(other))
	}
	for _, master := range s.masters {
		for _, unit := range master.Units.Of(apiServerComponent) {
			servers = append(servers, serverOfUnit(unit))
		}
	}
	if err := s.checkDistinct(servers); err != nil {
		return err
	}
	leases, err := s.api.client.CoordinationV1().Leases(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{LabelSelector: identityLeases})
	if err != nil {
		return err
	}
	for _, lease := range leases.Items {
		url, host := "https://"+lease.Annotations[corev1.AnnotationPeerAdvertiseAddress], lease.Labels[corev1.LabelHostname]
		switch {
		case !s.mayBeInUse(lease), url == s.Self.URL, slices.ContainsFunc(servers, func(known *server) bool { return known.url == url }):
		case url != "https://":
			servers = append(servers, serverOfLease(lease.Name, host, url))
		case !slices.ContainsFunc(s.masters, func(known Master) bool { return strings.EqualFold(known.Host, host) }):
			return fmt.Errorf("the API server on %s does not publish its address, so master cannot tell which keys it uses; stop it, and %s", host, deleteLease(lease.Name))
		}
	}
	for _, found := range servers {
		if found.connection, err = connect(s.Admin, found.url); err != nil {
			return err
		}
		s.servers = append(s.servers, found)
	}
	return nil
}

// checkDistinct fails if one server would answer for another, whose keys would then go unchecked.
func (s *session) checkDistinct(servers []*server) error {
	names := map[string]string{}
	for _, server := range servers {
		url := server.url
		if server.own {
			url = s.Self.URL
		}
		if first, taken := names[url]; taken {
			return fmt.Errorf("%s has the same address as %s, %s, so master cannot learn which keys it uses; move it to an address of its own, or if it is not in use, %s",
				server.name, first, url, server.forget)
		}
		names[url] = server.name
	}
	return nil
}

// mayBeInUse reports whether an identity Lease may be that of a server which is not
// recorded otherwise. Only an external datastore can have such a server that is down.
func (s *session) mayBeInUse(lease coordinationv1.Lease) bool {
	return !s.OwnsEtcd || lease.Spec.RenewTime != nil && time.Since(lease.Spec.RenewTime.Time) < recentlyRenewed
}

func (s *session) otherMasters(ctx context.Context) ([]Master, error) {
	record, err := readRecord(ctx, s.api.client)
	if err != nil {
		return nil, err
	}
	// The members decide, because the record outlives a removal and a restore.
	ids := s.OtherMembers
	if !s.OwnsEtcd {
		for _, key := range slices.Sorted(maps.Keys(record)) {
			if id, isMaster := strings.CutPrefix(key, masterPrefix); isMaster && id != s.Self.ID {
				ids = append(ids, id)
			}
		}
	}
	var masters []Master
	for _, id := range ids {
		var master Master
		if json.Unmarshal([]byte(record[masterPrefix+id]), &master) != nil {
			return nil, fmt.Errorf("the master %s has not recorded where its API server is; let it finish starting, or restart it with this version of master. If it is gone for good, %s", id, s.forget(id))
		}
		// Only an API server can be asked which keys it has.
		if master.URL == "" {
			return nil, fmt.Errorf("%s runs no API server of its own, so its copy of the keys cannot be checked; run this command there, or fold its API server back", master)
		}
		masters = append(masters, master)
	}
	return masters, nil
}

func (s *session) forget(id string) string {
	if s.OwnsEtcd {
		return "run `" + shell.Join("master", "member", "remove", id) + "`"
	}
	return "run `" + shell.Join("master", "kubectl", "-n", metav1.NamespaceSystem, "patch", "configmap", recordName, "-p", fmt.Sprintf(`{"data":{%q:null}}`, masterPrefix+id)) + "`"
}

func deleteLease(name string) string {
	return "run `" + shell.Join("master", "kubectl", "-n", metav1.NamespaceSystem, "delete", "lease", name) + "`"
}

func (s *session) serverOfMaster(master Master) *server {
	return &server{name: master.String(), url: master.URL, forget: s.forget(master.ID), update: func(file keyFile) string {
		return fmt.Sprintf("copy it to %s, and run `%s` there", filepath.Join(datadir.Dir(master.DataDir).PKI(), filepath.Base(file.path())), restartCommand(master, apiServerComponent))
	}}
}

func restartCommand(master Master, component string) string {
	return shell.Join("master", "restart", component, "--data-dir", master.DataDir)
}

func serverOfUnit(unit units.Unit) *server {
	return &server{
		name: "the unit " + unit.Name, url: unit.URL, update: func(file keyFile) string { return updateUnit(unit, file) },
		forget: "run `" + shell.Join("master", "retire", unit.Name) + "`",
	}
}

func updateUnit(unit units.Unit, file keyFile) string {
	return fmt.Sprintf("copy it to %s, and run `%s` there", filepath.Join(unit.Dir, copyIn(unit, file)), shell.Join("systemctl", "restart", unit.Service))
}

// copyIn returns the name of a unit's copy of a file, within the unit's directory.
func copyIn(unit units.Unit, file keyFile) string {
	name := filepath.Base(file.path())
	if unit.Component == apiServerComponent && !unit.Stock {
		return filepath.Join(datadir.Dir(units.DataDir).PKI(), name)
	}
	return "copy-of-" + name
}

func serverOfLease(lease, host, url string) *server {
	return &server{
		name: "the API server on " + host, url: url, forget: deleteLease(lease),
		update: func(file keyFile) string {
			return "copy it over the file of " + file.flags() + ", and restart that server"
		},
	}
}
