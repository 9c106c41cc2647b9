package hosts

import "testing"

const coreDNSVersion = "v1.14.6"

// CoreDNSImage returns the image of the built-in add-on coredns, built from CoreDNS's source.
func CoreDNSImage(t testing.TB) Image {
	t.Helper()
	program := Program{
		Package: "github.com/master/master/test/hosts/testdata/coredns",
		Module:  "github.com/coredns/coredns@" + coreDNSVersion,
	}
	return Image{
		Name:  "registry.k8s.io/coredns/coredns:" + coreDNSVersion,
		Files: map[string]string{"/coredns": program.Build(t)}, Entrypoint: []string{"/coredns"},
	}
}
