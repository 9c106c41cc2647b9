package datadir

import (
	"fmt"

	utilversion "k8s.io/apimachinery/pkg/util/version"
)

// CheckUpgrade reports whether running Kubernetes version own on data last run
// by version data is an upgrade to the next minor, and refuses any longer step
// or one back. Patch releases of one minor share their data in both directions.
func CheckUpgrade(data, own string) (upgrade bool, err error) {
	from, err := utilversion.ParseGeneric(data)
	if err != nil {
		return false, fmt.Errorf("the data's Kubernetes version, %q, is not a version", data)
	}
	to, err := utilversion.ParseGeneric(own)
	if err != nil {
		return false, fmt.Errorf("this binary's Kubernetes version, %q, is not a version", own)
	}
	step := int(to.Minor()) - int(from.Minor())
	switch {
	case from.Major() == to.Major() && (step == 0 || step == 1):
		return step == 1, nil
	case to.LessThan(from):
		return false, fmt.Errorf("the data is from Kubernetes %s, and this master's %s would be a downgrade; "+
			"run the newer master, or roll back by restoring the snapshot from before the upgrade", data, own)
	default:
		return false, fmt.Errorf("the data is from Kubernetes %s, and this master's %s would skip a minor version; "+
			"first run a master with Kubernetes v%d.%d", data, own, from.Major(), from.Minor()+1)
	}
}
