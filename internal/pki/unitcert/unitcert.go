// Package unitcert renews the client certificates of split units. A unit creates a
// CertificateSigningRequest for its current subject, and a process that runs the
// API server signs it. No controller is involved, so a unit that runs the
// controllers can renew even while they are down.
package unitcert

import (
	"time"

	"github.com/master/master/internal/pki"
)

const (
	signerName = "master.internal/unit"
	// groupPrefix, followed by the unit's name, is the only group in a unit's
	// certificate. The group grants nothing, but marks the certificate as renewable.
	groupPrefix = "master:unit:"
)

// Leaf describes a unit's certificate. name distinguishes the unit from other
// units of the same component.
func Leaf(name, user string, lifetime time.Duration) pki.Leaf {
	return pki.Leaf{Name: name, Authority: pki.ClientCA, User: user, Groups: []string{groupPrefix + name}, Lifetime: lifetime}
}
