package rotation

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/master/master/internal/files/shell"
	"github.com/master/master/internal/migration/units"
	"github.com/master/master/internal/pki"
)

// newReport says what this master knows, once it has applied a record.
func (r *Rotator) newReport(authority pki.Authority, record pki.Rotation, peers Peers, unpublished error) report {
	own := report{Names: r.Process.Names(), Generation: record.Generation, Units: peers.Units}
	if record.Phase == pki.Trusting || record.Phase == pki.Issuing {
		own.Obstacles = r.Process.Overrides(authority)
	}
	if record.Phase == pki.Trusting && needsCrossSigning(authority) && record.Old.Certificate().MaxPathLenZero {
		own.Obstacles = append(own.Obstacles, "the old CA may not sign another CA, so whoever knows only the old one would refuse the new one's certificates; first give them both")
	}
	if authority == pki.ClientCA && record.InProgress() {
		own.Kubelets = r.Process.Kubelets(record.New.Certificate())
	}
	recorded, badUnits := units.Store(r.Store).List()
	certificates, badCertificates := r.Store.Certificates()
	if err := errors.Join(unpublished, badUnits, badCertificates); err != nil {
		own.Obstacles = append(own.Obstacles, own.Names[0]+": "+err.Error())
	}
	for _, each := range recorded {
		u := unit{each, authority, record, certificates}
		if u.mustTrustFirst() {
			own.Obstacles = append(own.Obstacles, fmt.Sprintf("the unit %s would refuse the new CA's certificates, and master cannot tell whether it has been given that CA", u))
		}
		if file := u.trustFile(); file != "" {
			own.Copies = append(own.Copies, fmt.Sprintf("Copy %s from %s to %s on the host of the unit %s, and run `systemctl restart %s` there.",
				shell.Join(r.Store.CACert(authority)), own.Names[0], shell.Join(filepath.Join(u.Dir, file)), u.Name, u.Service))
		}
		if remedy := u.dependence(); remedy != "" {
			own.Dependents = append(own.Dependents, fmt.Sprintf("the unit %s depends on the %s CA; %s", u, otherName(record), remedy))
		}
	}
	return own
}

// needsCrossSigning reports whether peers that master cannot update verify an authority's leaves.
func needsCrossSigning(authority pki.Authority) bool { return authority != pki.KubeletServingCA }

// otherName names the CA that does not sign in a record's phase.
func otherName(record pki.Rotation) string {
	if record.Phase == pki.Issuing || record.Phase == pki.Finished {
		return "old"
	}
	return "new"
}

// unit is a split unit, as one phase of a rotation concerns it.
type unit struct {
	units.Unit
	authority pki.Authority
	record    pki.Rotation
	// certificates are all that the master has issued.
	certificates []pki.Certificate
}

// followsByItself reports whether the unit is an API server that has the cluster's keys. Only
// its certificate for etcd is one that the master has issued.
func (u unit) followsByItself() bool { return u.Component == "apiserver" && !u.Stock }

// file returns the name of the unit's copy of one of the authority's files, if it has one.
func (u unit) file(extension string) string {
	for _, file := range u.Files {
		_, original, isCopy := strings.Cut(file, "copy-of-")
		if !isCopy {
			original = filepath.Base(file)
		}
		keptCurrent := u.followsByItself() && strings.HasPrefix(file, units.DataDir+"/")
		if original == string(u.authority)+extension && !keptCurrent {
			return file
		}
	}
	return ""
}

// signs reports whether the unit has a copy of the authority's key, as one of the controllers has.
func (u unit) signs() bool { return u.file(".key") != "" }

// trustFile returns the file that says which CAs the unit trusts. A signer's copy of the
// certificate is not that file, because it must hold only one.
func (u unit) trustFile() string {
	for _, file := range u.Files {
		if file == string(u.authority)+".crt" {
			return file
		}
	}
	if u.signs() {
		return ""
	}
	return u.file(".crt")
}

// mustTrustFirst reports whether the unit would refuse certificates that nothing cross-signs.
func (u unit) mustTrustFirst() bool {
	return u.record.Phase == pki.Trusting && u.Component == "apiserver" && u.Stock && (u.authority == pki.ClientCA || u.authority == pki.KubeletServingCA)
}

// dependence returns what would free the unit from the CA that does not sign, or nothing if it is free.
func (u unit) dependence() (remedy string) {
	if u.record.Phase != pki.Issuing && u.record.Phase != pki.Reverting {
		return ""
	}
	_, other := u.record.Signing()
	ca := other.Certificate()
	hasLeaf := slices.ContainsFunc(u.certificates, func(c pki.Certificate) bool {
		return u.Holds(c.Name) && u.authority.Covers(c.Parsed) && c.Parsed.CheckSignatureFrom(ca) == nil
	})
	// A unit from a release that recorded no CA was written before any rotation.
	written := u.Authorities[u.authority]
	hasCopy := written == pki.KeyID(ca) || written == "" && u.record.Phase == pki.Issuing
	needsCopy := u.signs() || u.record.Phase == pki.Issuing && u.authority == pki.KubeletServingCA && u.file(".crt") != ""
	switch stale := hasCopy && needsCopy; {
	case !hasLeaf && !stale:
		return ""
	case !stale && u.authority == pki.ClientCA && !u.Stock && u.trustFile() != "":
		return "copy the CA's file to it, and it renews its certificate within a minute"
	case u.Component == "etcd":
		return fmt.Sprintf("fold etcd back into the master, run `master retire %s`, and split etcd again", u.Name)
	}
	return fmt.Sprintf("split %s again, start the new unit, stop this one, and run `master retire %s`", u.Component, u.Name)
}
