package nodes

import (
	_ "embed"
	"encoding/base64"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/master/master/internal/files/atomicfile"
	"github.com/master/master/internal/pki"
)

//go:embed renew-kubelet.sh
var renewScript string

// RenewScript is the path of the script that brings a node up to date with the CAs in a store.
func RenewScript(store pki.Store) string { return filepath.Join(string(store), "renew-kubelet.sh") }

// WriteRenewScript writes that script. It holds no secret.
func WriteRenewScript(store pki.Store) error {
	nodeTrust, err := store.NodeTrust()
	if err != nil {
		return err
	}
	serving, err := os.ReadFile(store.CACert(pki.ServingCA))
	if err != nil {
		return err
	}
	clients, err := store.KubeletClientTrust()
	if err != nil {
		return err
	}
	kubeletServing, err := store.Rotation(pki.KubeletServingCA)
	if err != nil {
		return err
	}
	// A user's CA file may hold any text beside its certificates, and base64 keeps that from the shell.
	encode := base64.StdEncoding.EncodeToString
	return atomicfile.Write(RenewScript(store), []byte(strings.NewReplacer(
		"@NODE_TRUST@", encode(nodeTrust), "@SERVING_CA@", encode(serving), "@CLIENT_CA@", encode(clients),
		"@RENEW_SERVER@", strconv.FormatBool(kubeletServing.InProgress()),
		"@KUBECONFIG@", kubeconfig, "@BOOTSTRAP_FILE@", path.Join(InstallDir, bootstrapFile),
		"@SERVING_CA_FILE@", path.Join(InstallDir, servingCAFile), "@CLIENT_CA_FILE@", path.Join(InstallDir, clientCAFile),
	).Replace(renewScript)))
}
