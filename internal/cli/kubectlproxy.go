package cli

import (
	"bytes"

	"k8s.io/client-go/rest"

	"github.com/master/master/internal/files/userfile"
	"github.com/master/master/internal/kube/clientconfig"
	"github.com/master/master/internal/kube/noproxy"
)

// bypassProxy keeps kubectl and its plugins from calling the kubeconfig's server through
// the environment's proxy. The function that it returns does the same for a client that
// reaches this cluster at another address, as --server or --kubeconfig may make it. Such
// a client is known by its CA.
func bypassProxy(kubeconfig string) func(*rest.Config) *rest.Config {
	own, err := clientconfig.LoadKubeconfig(kubeconfig)
	if err != nil {
		return nil // kubectl reports this, if it needs the file
	}
	noproxy.Add(noproxy.Entry(own.Host))
	ownCA := trustedCA(own)
	return func(client *rest.Config) *rest.Config {
		if len(ownCA) > 0 && bytes.Equal(trustedCA(client), ownCA) {
			client = rest.CopyConfig(client)
			noproxy.Direct(client)
		}
		return client
	}
}

func trustedCA(client *rest.Config) []byte {
	if client.CAFile == "" {
		return client.CAData
	}
	bundle, _ := userfile.ReadInput(client.CAFile) // kubectl reports a file that it cannot read
	return bundle
}
