// Package quietetcd keeps the API server's etcd client out of the log.
//
// That client writes a JSON line straight to standard error for every retried
// call, whatever our format, and the API server reports the same failures
// through klog. Its level is read from the environment while k8s.io/apiserver
// initialises, which is after this package; see package version for why.
package quietetcd

import "os"

func init() {
	const level = "ETCD_CLIENT_DEBUG"
	if os.Getenv(level) == "" {
		_ = os.Setenv(level, "error") // fails only for an invalid name
	}
}
