// Command imageroot prints a tar archive of what the container image needs beside the
// binary. The image has no shell with which to make directories, and an archive keeps their
// owners and modes with every builder.
package main

import (
	"archive/tar"
	"encoding/pem"
	"io"
	"log"
	"os"

	"golang.org/x/crypto/x509roots/fallback/bundle"
)

// user is the ID that the Containerfile names.
const user = 65532

func main() {
	if err := write(os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func write(out io.Writer) error {
	archive := tar.NewWriter(out)
	for _, entry := range []struct {
		name    string
		mode    int64
		owner   int
		content []byte
	}{
		{name: "etc/", mode: 0o755},
		{name: "etc/ssl/", mode: 0o755},
		{name: "etc/ssl/certs/", mode: 0o755},
		{name: "etc/ssl/certs/ca-certificates.crt", mode: 0o644, content: roots()},
		{name: "tmp/", mode: 0o1777},
		{name: "var/", mode: 0o755},
		{name: "var/lib/", mode: 0o755},
		{name: "var/lib/master/", mode: 0o700, owner: user},
	} {
		header := &tar.Header{Name: entry.name, Mode: entry.mode, Uid: entry.owner, Gid: entry.owner, Size: int64(len(entry.content))}
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		if _, err := archive.Write(entry.content); err != nil {
			return err
		}
	}
	return archive.Close()
}

// roots returns Mozilla's CA roots. The build host's own list could have private CAs.
func roots() (text []byte) {
	for root := range bundle.Roots() {
		// A PEM file cannot say that a root is trusted only in part.
		if root.Constraint == nil {
			text = append(text, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return text
}
