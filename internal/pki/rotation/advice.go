package rotation

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/master/master/internal/files/shell"
	"github.com/master/master/internal/migration/units"
	"github.com/master/master/internal/nodes"
	"github.com/master/master/internal/pki"
)

// maxListed bounds a list that grows with the cluster.
const maxListed = 20

func shorten(items []string) []string {
	if len(items) <= maxListed {
		return items
	}
	return append(slices.Clone(items[:maxListed]), fmt.Sprintf("and %d more", len(items)-maxListed))
}

// InProgress describes each rotation in progress, for `master status`.
func InProgress(store pki.Store) (lines []string) {
	for _, authority := range pki.Authorities {
		if record, _ := store.Rotation(authority); record.InProgress() { // the renewal of certificates reports a damaged record
			next := map[pki.Phase]Verb{pki.Trusting: Begin, pki.Issuing: Finish, pki.Reverting: Abort}[record.Phase]
			lines = append(lines, fmt.Sprintf("%s The next command is `%s`.", summary(authority, record.Phase), commandLine(next, authority)))
		}
	}
	return lines
}

func summary(authority pki.Authority, phase pki.Phase) string {
	return fmt.Sprintf(map[pki.Phase]string{
		pki.Trusting:  "A rotation of the %s CA is in progress: both CAs are trusted, and the old one still issues.",
		pki.Issuing:   "A rotation of the %s CA is in progress: both CAs are trusted, and the new one issues.",
		pki.Reverting: "A rotation of the %s CA is being aborted: both CAs are trusted, and the old one issues again.",
		pki.Finished:  "The rotation of the %s CA is finished: only the new CA is trusted.",
		pki.Aborted:   "The rotation of the %s CA is aborted: only the old CA is trusted.",
	}[phase], authority.Name())
}

func (c *command) result(done bool) Result {
	result := Result{Done: done, Summary: summary(c.Authority, c.current.Phase), Obstacles: shorten(c.obstacles)}
	add := func(format string, values ...any) {
		result.Steps = append(result.Steps, fmt.Sprintf(format, values...))
	}
	ended, bundle := !c.current.InProgress(), shell.Join(c.Store.CACert(c.Authority))
	for _, report := range c.reports {
		result.Steps = append(result.Steps, report.Copies...)
		if c.Verb == Begin {
			for _, dependent := range report.Dependents {
				add("Update a unit: %s.", dependent)
			}
		}
	}
	if ended && authenticationEntries[c.Authority] != "" && len(result.Steps) > 0 {
		add("If one of those units is a stock API server, run `%s` again after the copies. Until it restarts, it tells aggregated API servers to trust the dropped CA.",
			commandLine(c.Verb, c.Authority))
	}
	script := "ssh root@NODE sh < " + shell.Join(nodes.RenewScript(c.Store))
	switch {
	case !concernsKubelets(c.Authority) || ended && c.Authority == pki.KubeletServingCA:
	case ended:
		add("The kubelets trust the dropped CA until you run this for each node:\n%s", script)
	default:
		add("Run this for each node. It restarts the kubelet, and no container:\n%s", script)
	}
	if c.Authority == pki.KubeletServingCA && !ended && c.Process.ManualKubeletApproval() {
		add("While the script waits, find the node's request with `master kubectl get csr`, and run `master kubectl certificate approve NAME`. " +
			"controllers.manualKubeletApproval is set, and the kubelet serves no logs or exec until then.")
	}
	if count := len(c.current.Dropped()); c.current.Phase == pki.Issuing && count > 1 {
		add("`finish` drops all %d certificates that %s held before. Append any that you still need again afterwards.", count, bundle)
	}
	if c.current.Phase == pki.Finished {
		shared := c.stillSignedByOld()
		for _, other := range shared {
			add("The old CA is also the %s CA, as in a cluster that came from kubeadm, and nodes still trust it as that. Replace it too, with `%s`.",
				other.Name(), commandLine(Begin, other))
		}
		// This does not depend on a handshake, because a node that is down would go unnoticed.
		if c.Authority == pki.ClientCA && !slices.Contains(shared, pki.ServingCA) {
			add("Nodes that joined with kubeadm still accept the old CA's certificates on the kubelet's port, because the serving CA has vouched for that CA. "+
				"If you have such nodes and a certificate has leaked, replace the serving CA too, with `%s`.", commandLine(Begin, pki.ServingCA))
		}
	}
	if c.Authority == pki.ServingCA && !ended {
		add("Restart the pods that call the API server, add-ons included, once every node has been updated. Many read their ca.crt only when they start.")
		add("Give %s to all else that verifies the API server or the status port, such as kubeconfigs and Prometheus.", bundle)
	}
	if c.Authority == pki.ServingCA && c.current.Phase != pki.Aborted {
		add("If you use the tunnel, restart its agents once after every node has been updated. They read ca.crt only when they start, and `finish` does not check them:\n" +
			"master kubectl -n kube-system rollout restart daemonset/konnectivity-agent")
	}
	if c.Authority == pki.KubeletServingCA && !ended {
		add("Give %s to all else that verifies kubelets. The built-in metrics-server gets it by itself.", bundle)
	}
	if users := c.usersOfOtherCA(); len(users) > 0 {
		add("Certificates from the %s CA work only while it is trusted. Issue new ones to those of these users who should keep their access: %s.",
			otherName(c.current), strings.Join(shorten(users), ", "))
	}
	if c.Authority == pki.ServingCA || c.Authority == pki.ClientCA {
		add("Replace any copy of admin.kubeconfig, which master has rewritten.")
	}
	if ended && c.Authority == pki.EtcdCA && len(c.peers.Down) > 0 {
		add("Copy %s.* to each master that is down, before it starts again.", shell.Join(strings.TrimSuffix(c.Store.CACert(c.Authority), ".crt")))
	}
	switch {
	case !done:
		add("Run `%s` again, or add --force to go on regardless.", commandLine(c.Verb, c.Authority))
	case !ended:
		add("Run `%s`.", commandLine(Finish, c.Authority))
	case c.current.Phase == pki.Finished:
		add("Save a snapshot with `master snapshot save`. Restoring an earlier one brings the old CA back.")
	}
	return result
}

// stillSignedByOld returns the authorities that have the old CA's key.
func (c *command) stillSignedByOld() []pki.Authority {
	signing, old := c.Store.SigningKeyIDs(), pki.KeyID(c.current.Old.Certificate())
	return slices.DeleteFunc(slices.Clone(pki.Authorities), func(authority pki.Authority) bool { return signing[authority] != old })
}

// usersOfOtherCA names those to whom this master has handed a certificate from the client CA that does not sign.
func (c *command) usersOfOtherCA() (users []string) {
	if c.Authority != pki.ClientCA || c.current.Phase == pki.Trusting {
		return nil
	}
	_, other := c.current.Signing()
	ca := other.Certificate()
	// The report has named any failure to read these.
	certificates, _ := c.Store.Certificates()
	recorded, _ := units.Store(c.Store).List()
	for _, cert := range certificates {
		ofUnit := slices.ContainsFunc(recorded, func(u units.Unit) bool { return u.Holds(cert.Name) })
		if cert.Kind == pki.KindIssued && !ofUnit && time.Now().Before(cert.NotAfter) && c.Authority.Covers(cert.Parsed) && cert.Parsed.CheckSignatureFrom(ca) == nil {
			users = append(users, cert.Subject)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(users)))
}
