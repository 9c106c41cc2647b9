// Package unitcert renews the client certificates of split units. A unit asks
// with a CertificateSigningRequest for the subject that it has, and a process
// that runs the API server signs it. That needs no controller, so a unit of
// controllers can renew whatever state it is in.
package unitcert

import (
	"time"

	"github.com/master/master/internal/pki"
)

const (
	signerName = "master.internal/unit"
	// groupPrefix and the unit's name are the one group of a unit's
	// certificate. It carries no rights, except that of being renewed.
	groupPrefix = "master:unit:"
)

// Leaf is the certificate of a unit. Its name tells it from the component's other units.
func Leaf(name, user string, lifetime time.Duration) pki.Leaf {
	return pki.Leaf{Name: name, Authority: pki.ClientCA, User: user, Groups: []string{groupPrefix + name}, Lifetime: lifetime}
}
