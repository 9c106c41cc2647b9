package clientconfig

import (
	"k8s.io/client-go/tools/clientcmd"

	"github.com/master/master/internal/files/userfile"
)

// CheckInputs is userfile.CheckInputs for a kubeconfig that upstream will load, and for
// the files that it names.
func CheckInputs(kubeconfig string) error {
	if err := userfile.CheckInputs(kubeconfig); err != nil {
		return err
	}
	file, err := (&clientcmd.ClientConfigLoadingRules{ExplicitPath: kubeconfig}).Load()
	if err != nil {
		return err
	}
	return checkReferences(file)
}
